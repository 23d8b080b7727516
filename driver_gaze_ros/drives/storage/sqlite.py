"""rosbag2's SQLite files. Every schema since Foxy has the columns that are read here."""

from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

import apsw

from driver_gaze_ros.drives.storage.records import Counts, Message, Topic
from driver_gaze_ros.drives.storage.sqlite_pages import Pages


def index(path: Path) -> Counts:
    with path.open("rb") as file:
        if path.stat().st_size % Pages(file).size_bytes:  # which SQLite would fill with zeros
            raise EOFError("a torn page")
    with closing(_connect(path)) as database:
        topics = _topics(database)
        rows = database.execute("SELECT topic_id FROM messages NOT INDEXED")
        return Counts(topics[number] for (number,) in rows)


def read(path: Path, names: Collection[str]) -> Iterator[Message]:
    with closing(_connect(path)) as database:
        topics = _topics(database)
        wanted = [number for number, topic in topics.items() if topic.name in names]
        query = (
            "SELECT topic_id, timestamp, data FROM messages "
            f"WHERE topic_id IN ({','.join('?' * len(wanted))}) ORDER BY timestamp"
        )
        for number, time_ns, data in database.execute(query, wanted):
            yield Message(topics[number], time_ns, data)


def scan(path: Path) -> Iterator[Message]:
    with closing(_connect(path, cut_short=True)) as database:
        topics = _topics(database)
    with path.open("rb") as file:
        for row in Pages(file).rows():
            match row:
                case [None, int(number), int(time_ns), bytes(data)]:  # as no other table's are
                    yield Message(topics[number], time_ns, data)


def _connect(path: Path, *, cut_short: bool = False) -> apsw.Connection:
    path = path.resolve()
    # A recorder that was stopped may leave its latest messages in a write-ahead log. Left to
    # itself, even a reader would then make a -shm file, and merge and delete the log.
    immutable = int(not Path(f"{path}-wal").is_file())
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    database = apsw.Connection(f"{path.as_uri()}?vfs=unix-none&immutable={immutable}", flags)
    database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    # This writes nothing: it lets SQLite open a file that is shorter than its header says.
    database.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, int(cut_short))
    database.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
    return database


def _topics(database: apsw.Connection) -> dict[int, Topic]:
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {n: Topic(name, kind if form == "cdr" else "") for n, name, kind, form in rows}
