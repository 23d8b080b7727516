"""The two kinds of message that rclpy is slow to convert, taken as bytes instead.

It copies a 1080p frame twice more than is needed, and makes six objects for each pose of a path.
"""

import struct
from types import SimpleNamespace
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.messages.topics import COMPRESSED_IMAGE

_LITTLE_ENDIAN = b"\0\1\0\0"  # what comes before the fields


def read_image(serialised: bytes, type_name: str) -> SimpleNamespace | None:
    """The fields of an Image or a CompressedImage, with `data` as a view of `serialised`.

    None for bytes that are no such message, as from a damaged bag.
    """
    fields = _Fields(serialised)
    try:
        if type_name == COMPRESSED_IMAGE:
            return SimpleNamespace(
                header=fields.header(), format=fields.text(), data=fields.octets()
            )
        return SimpleNamespace(
            header=fields.header(),
            height=fields.number("I"),
            width=fields.number("I"),
            encoding=fields.text(),
            is_bigendian=fields.number("B"),
            step=fields.number("I"),
            data=fields.octets(),
        )
    except struct.error:
        return None


def read_path(serialised: bytes) -> SimpleNamespace:
    """A Path's `header`, and its poses' x and y as `points` (N, 2)."""
    fields = _Fields(serialised)
    header, points = fields.header(), []
    for _ in range(fields.number("I")):
        fields.numbers("i", 2)  # each pose has a header of its own
        fields.octets()
        points.append(fields.numbers("d", 7)[:2])
    return SimpleNamespace(header=header, points=np.reshape(points, (-1, 2)))


def write_path(header: Header, points: Floats) -> bytes:
    """A Path of level, unturned poses at `points` (N, 2)."""
    name = header.frame_id.encode() + b"\0"
    head = struct.pack("<iII", header.stamp.sec, header.stamp.nanosec, len(name)) + name
    body = head + bytes(-len(head) % 4) + struct.pack("<I", len(points))
    for x, y in points.tolist():
        body += head
        body += bytes(-len(body) % 8) + struct.pack("<7d", x, y, 0, 0, 0, 0, 1)
    return _LITTLE_ENDIAN + body


class _Fields:
    """Reads fields in order. Each number is aligned to its own size."""

    def __init__(self, serialised: bytes) -> None:
        self._order = "<" if serialised[:2] == _LITTLE_ENDIAN[:2] else ">"
        self._body, self._at = memoryview(serialised)[len(_LITTLE_ENDIAN) :], 0

    def numbers(self, code: str, count: int) -> tuple[Any, ...]:
        size = struct.calcsize(code)
        start = self._at + -self._at % size
        self._at = start + count * size
        return struct.unpack_from(f"{self._order}{count}{code}", self._body, start)

    def number(self, code: str) -> int:
        return self.numbers(code, 1)[0]

    def octets(self) -> memoryview:
        length = self.number("I")
        self._at += length
        return self._body[self._at - length : self._at]

    def text(self) -> str:
        return bytes(self.octets()[:-1]).decode(errors="replace")

    def header(self) -> Header:
        stamp = Time(sec=self.number("i"), nanosec=self.number("I"))
        return Header(stamp=stamp, frame_id=self.text())
