"""Images and paths, read and written as CDR bytes, because rclpy is slow to convert them.

rclpy copies an image twice more than is needed: deserialising 1080p rgb8 takes it 0.9 to 1.4 ms,
and reading in place 0.015 ms. It makes six objects for each pose of a path: 0.9 ms for 40 poses,
against 0.1 ms. These are CPU times on one core of an AMD EPYC.
"""

import struct
from types import SimpleNamespace
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.messages.topics import COMPRESSED_IMAGE

_LITTLE_ENDIAN = b"\0\1\0\0"  # CDR's encapsulation header


def read_image(serialised: bytes, type_name: str) -> SimpleNamespace | None:
    """The fields of an Image or a CompressedImage, with `data` as a view of `serialised`.

    None for bytes that are not such a message, as from a damaged bag.
    """
    fields = _CdrReader(serialised)
    try:
        if type_name == COMPRESSED_IMAGE:
            return SimpleNamespace(
                header=fields.header(), format=fields.string(), data=fields.octets()
            )
        return SimpleNamespace(
            header=fields.header(),
            height=fields.number("I"),
            width=fields.number("I"),
            encoding=fields.string(),
            is_bigendian=fields.number("B"),
            step=fields.number("I"),
            data=fields.octets(),
        )
    except struct.error:
        return None


def read_path(serialised: bytes) -> SimpleNamespace:
    """A Path's `header`, and its poses' x and y as `points` (N, 2)."""
    fields = _CdrReader(serialised)
    header, points = fields.header(), []
    for _ in range(fields.number("I")):
        fields.numbers("i", 2)  # each pose has a header of its own
        fields.octets()
        points.append(fields.numbers("d", 7)[:2])
    return SimpleNamespace(header=header, points=np.reshape(points, (-1, 2)))


def write_path(header: Header, points: Floats) -> bytes:
    """A Path of poses at `points` (N, 2), with z = 0 and no rotation."""
    name = header.frame_id.encode() + b"\0"
    header_bytes = struct.pack("<iII", header.stamp.sec, header.stamp.nanosec, len(name)) + name
    body = header_bytes + bytes(-len(header_bytes) % 4) + struct.pack("<I", len(points))
    for x, y in points.tolist():
        body += header_bytes
        body += bytes(-len(body) % 8) + struct.pack("<7d", x, y, 0, 0, 0, 0, 1)
    return _LITTLE_ENDIAN + body


class _CdrReader:
    """Reads fields in order. Each number is aligned to its own size."""

    def __init__(self, serialised: bytes) -> None:
        self._order = "<" if serialised[:2] == _LITTLE_ENDIAN[:2] else ">"
        self._body, self._offset = memoryview(serialised)[len(_LITTLE_ENDIAN) :], 0

    def numbers(self, code: str, count: int) -> tuple[Any, ...]:
        size = struct.calcsize(code)
        padding = -self._offset % size
        start = self._offset + padding
        self._offset = start + count * size
        return struct.unpack_from(f"{self._order}{count}{code}", self._body, start)

    def number(self, code: str) -> int:
        return self.numbers(code, 1)[0]

    def octets(self) -> memoryview:
        length = self.number("I")
        self._offset += length
        return self._body[self._offset - length : self._offset]

    def string(self) -> str:
        return bytes(self.octets()[:-1]).decode(errors="replace")

    def header(self) -> Header:
        stamp = Time(sec=self.number("i"), nanosec=self.number("I"))
        return Header(stamp=stamp, frame_id=self.string())
