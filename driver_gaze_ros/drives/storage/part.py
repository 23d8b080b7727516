"""One file of a bag, of any format."""

import logging
import shutil
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from types import ModuleType

import apsw
import zstandard
from mcap.exceptions import McapError
from rosbags.rosbag1 import ReaderError

from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.drives.drive import BAG_FILE
from driver_gaze_ros.drives.storage import mcap, ros1, sqlite
from driver_gaze_ros.drives.storage.records import Counts, Message

logger = logging.getLogger(__name__)

_FORMATS: dict[str, ModuleType] = {"mcap": mcap, "db3": sqlite, "bag": ros1}
_DAMAGE = (
    *(McapError, apsw.Error, ReaderError),
    *(zstandard.ZstdError, RuntimeError, OSError),  # zstd, lz4 and bz2
    *(AssertionError, EOFError, LookupError, OverflowError, ValueError, struct.error),
)


class Part:
    """`counts` are of the messages that can be read. `damage` says how much that is, if not all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage = ""
        path.open("rb").close()  # a file that may not be read is not a damaged one
        with self._open() as (form, plain):
            try:
                self.counts: Counts = form.index(plain)
            except _DAMAGE:
                self._salvage(form.scan(plain))

    def messages(self, names: Collection[str]) -> Iterator[Message]:
        """Those of the named topics, in order of recording."""
        left = expected = sum(n for topic, n in self.counts.items() if topic.name in names)
        if not expected:
            return
        with self._open() as (form, plain), suppress(*_DAMAGE):
            for message in form.scan(plain) if self.damage else form.read(plain, names):
                if message.topic.name in names:
                    left -= 1
                    yield message
        if left > 0:
            logger.warning(
                "%s is damaged within. Only the first %s of %s messages could be read.",
                *(self.path, f"{expected - left:,}", f"{expected:,}"),
            )

    def _salvage(self, messages: Iterator[Message]) -> None:
        self.counts, first_ns, last_ns = Counts(), 0, 0
        with suppress(*_DAMAGE):
            for message in messages:
                if not self.counts:
                    first_ns = message.time_ns
                last_ns = message.time_ns
                self.counts[message.topic] += 1
        self.damage = f"{self.path} is cut short or damaged: " + (
            f"its first {(last_ns - first_ns) / 1e9:,.1f} s can be read, and are used "
            f"({self.counts.total():,} messages)."
            if self.counts
            else "no message in it can be read."
        )

    @contextmanager
    def _open(self) -> Iterator[tuple[ModuleType, Path]]:
        """Its format, and the file itself or else a decompressed copy that lasts for the block."""
        name = BAG_FILE.fullmatch(self.path.name)
        assert name
        form = _FORMATS[name["format"].lower()]
        if not name["zstd"]:
            yield form, self.path
            return
        with TemporaryDirectory(prefix="driver_gaze-") as folder:
            plain = Path(folder, self.path.stem)
            try:
                with (
                    zstandard.open(self.path) as packed,
                    plain.open("wb") as file,
                    suppress(zstandard.ZstdError),
                ):
                    shutil.copyfileobj(packed, file)
            except OSError as error:
                raise InputError(
                    f"Cannot decompress {self.path} in {gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a folder with room for it."
                ) from error
            yield form, plain
