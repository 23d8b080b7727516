"""The rows of a SQLite file that is cut short, straight from its pages.

SQLite finds rows through inner pages, and writes those after the rows that they point to. So
where a file has lost its end, it can find none of the rows that are left.
The layout is that of https://www.sqlite.org/fileformat.html.
"""

import struct
from collections.abc import Iterator
from io import BytesIO
from typing import IO

from driver_gaze_ros.drives.storage.records import Written

_TABLE_LEAF = 0x0D
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by a column's serial type
_CONSTANTS = {0: None, 8: 0, 9: 1}

Row = list[int | bytes | None]


class Pages:
    """Only the whole ones: the end of a torn page holds its first rows."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        stored = int.from_bytes(file.read(18)[16:], "big")
        self.size_bytes = stored if stored > 1 else 1 << 16

    def rows(self) -> Iterator[Row]:
        """Of every table, in the file's order, which for a recorder is that of writing."""
        count = Written(self._file).size // self.size_bytes
        for number in range(2, count + 1):  # the first is the schema
            page = self._page(number, count)
            if page[0] == _TABLE_LEAF:
                for offset in struct.unpack_from(f">{int.from_bytes(page[3:5], 'big')}H", page, 8):
                    yield _columns(self._payload(BytesIO(page[offset:]), count))

    def _page(self, number: int, count: int) -> bytes:
        if not 0 < number <= count:
            raise EOFError("a row goes on past the end")
        self._file.seek((number - 1) * self.size_bytes)
        return self._file.read(self.size_bytes)

    def _payload(self, cell: BytesIO, count: int) -> BytesIO:
        length, _row_id = _varint(cell), _varint(cell)
        most, least = self.size_bytes - 35, (self.size_bytes - 12) * 32 // 255 - 23
        if length <= most:
            return BytesIO(cell.read(length))
        if length > count * self.size_bytes:
            raise EOFError("a row is longer than the file")
        # The rest is in a chain of pages, each of which begins with the number of the next.
        here = least + (length - least) % (self.size_bytes - 4)
        payload, link = bytearray(cell.read(here if here <= most else least)), cell.read(4)
        while len(payload) < length:
            page = self._page(int.from_bytes(link, "big"), count)
            link = page[:4]
            payload += page[4:]
        return BytesIO(payload[:length])


def _columns(payload: BytesIO) -> Row:
    header_bytes, kinds = _varint(payload), []
    while payload.tell() < header_bytes:
        kinds.append(_varint(payload))
    return [_value(kind, payload) for kind in kinds]


def _value(kind: int, payload: BytesIO) -> int | bytes | None:
    if kind in _CONSTANTS:
        return _CONSTANTS[kind]
    if kind in _INTEGER_BYTES:
        return int.from_bytes(payload.read(_INTEGER_BYTES[kind]), "big", signed=True)
    return payload.read((kind - 12) // 2 if kind >= 12 else 8)  # a blob or text, or else a float


def _varint(stream: BytesIO) -> int:
    value = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value = value << 7 | byte & 0x7F
    return value << 7 | byte
