"""Decoding a JPEG, a PNG or their like: within the size limit, whole, and no larger than needed."""

import struct
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np

from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.limits import check_image_size

_PNG_START = b"\x89PNG"
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_FILL = 128  # the grey that stands in for missing data
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}


class Decoded(NamedTuple):
    bgr: np.ndarray  # of 8 or 16 bits
    stored_size: tuple[int, int]  # width and height, before any reduction or turning


def decode(
    encoded: Any, what: str, *, upright: bool, least_size: tuple[int, int] | None = None
) -> Decoded:
    """A JPEG may come out reduced, which is faster, but not to below `least_size`."""
    data = bytes(encoded)
    if size := _claimed_size(data):
        check_image_size(*size, what)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    flags |= 0 if upright else cv2.IMREAD_IGNORE_ORIENTATION
    if size and data.startswith(_JPEG_START):
        spare = min(size[0] / least_size[0], size[1] / least_size[1]) if least_size else 1
        flags |= next((flag for by, flag in _JPEG_REDUCTIONS.items() if by <= spare), 0)
        bgr = _whole_jpeg(data, flags)
    else:
        bgr = _pixels(data, flags)
    if bgr is None:
        raise InputError(f"{what} is not a whole JPEG or PNG picture.")
    size = size or (bgr.shape[1], bgr.shape[0])
    check_image_size(*size, what)
    return Decoded(bgr, size)


def _claimed_size(data: bytes) -> tuple[int, int] | None:
    """A JPEG's or a PNG's width and height, which OpenCV tells only by decoding it."""
    with suppress(struct.error):
        if data.startswith(_PNG_START):
            return struct.unpack_from(">II", data, 16)
        at = 2 if data.startswith(_JPEG_START) else len(data)
        while (at := data.find(b"\xff", at)) >= 0:
            marker, length, height, width = struct.unpack_from(">xBHxHH", data, at)
            if marker in _JPEG_FRAME_MARKERS:
                return width, height
            at += 1 if marker in (0, 0xFF) else 2 + length  # padding, or a segment
    return None


def _whole_jpeg(data: bytes, flags: int) -> np.ndarray | None:
    """USB cameras pad a frame with zeros, leave its end marker off, or lose its last packets."""
    body = data.rstrip(b"\0").removesuffix(_JPEG_END)
    bgr = _pixels(body + _JPEG_END, flags)
    if bgr is None:
        return None
    if any((edge == _JPEG_FILL).all() for edge in (bgr[-1], bgr[0], bgr[:, -1], bgr[:, 0])):
        # The decoder only warns of missing data. But a picture that is grey by itself is
        # complete, so more data cannot change it.
        longer = _pixels(body + bytes(range(64)) + _JPEG_END, flags)
        return bgr if longer is not None and np.array_equal(bgr, longer) else None
    return bgr


def _pixels(data: bytes, flags: int) -> np.ndarray | None:
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:  # for no data, or a size past OpenCV's own limit
        return None
