"""Decoding a JPEG, a PNG or their like: within the size limit, whole, and no larger than needed."""

from io import BytesIO
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from driver_gaze_ros.errors import InputError
from driver_gaze_ros.limits import check_image_size

Image.MAX_IMAGE_PIXELS = None  # Pillow reads only headers here, and our own limit is lower

_FORMATS = "JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP"
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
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
    try:
        width, height = size = Image.open(BytesIO(data), formats=_FORMATS).size
    except (OSError, ValueError) as error:
        raise InputError(f"{what} is not a whole JPEG or PNG picture.") from error
    check_image_size(width, height, what)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    flags |= 0 if upright else cv2.IMREAD_IGNORE_ORIENTATION
    if data.startswith(_JPEG_START):
        spare = min(width / least_size[0], height / least_size[1]) if least_size else 1
        flags |= next((flag for by, flag in _JPEG_REDUCTIONS.items() if by <= spare), 0)
        bgr = _whole_jpeg(data, flags)
    else:
        bgr = _pixels(data, flags)
    if bgr is None:
        raise InputError(f"{what} is not a whole JPEG or PNG picture.")
    return Decoded(bgr, size)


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
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
