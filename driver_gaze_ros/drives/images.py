"""Image messages as frames. Messages from rclpy and from bags have the same fields."""

from typing import Any

import cv2
import numpy as np

from driver_gaze_ros.errors import InputError
from driver_gaze_ros.inference.frame import Frame

# Encodings whose pixels stand alone, and so can be shrunk before they are converted.
_PLAIN: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
}
# Encodings whose pixels share colour with their neighbours. OpenCV names a Bayer pattern by
# its second row and column, ROS by its first.
_MOSAIC: dict[str, tuple[int, int]] = {
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "nv12": (1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, cv2.COLOR_YUV2RGB_NV21),
}
_YUV = ("uyvy", "yuyv", "nv12", "nv21")
_ENCODINGS = {
    **{
        f"{kind}{bits}": (kind, bits)
        for kind in _PLAIN | _MOSAIC
        if kind not in _YUV
        for bits in (8, 16)
    },
    **{kind: (kind, 8) for kind in _YUV},
    "yuv422": ("uyvy", 8),
    "yuv422_yuy2": ("yuyv", 8),
    "8uc1": ("mono", 8),
    "8uc3": ("bgr", 8),
    "8uc4": ("bgra", 8),
}


def to_frame(message: Any, stamp_s: float) -> Frame:
    """Decode an Image or a CompressedImage."""
    if hasattr(message, "format"):
        return _decompress(message, stamp_s)
    if message.encoding.lower() not in _ENCODINGS:
        raise InputError(
            f"The image encoding '{message.encoding}' is not supported. "
            "Have the camera publish rgb8, bgr8, mono8, Bayer or YUV."
        )
    kind, bits = _ENCODINGS[message.encoding.lower()]
    channels = (_PLAIN.get(kind) or _MOSAIC[kind])[0]
    rows = message.height * 3 // 2 if kind.startswith("nv") else message.height
    return _frame(stamp_s, _view(message, rows, channels, bits), kind)


def decode_picture(encoded: Any, what: str) -> np.ndarray:
    """The bytes of a JPEG or PNG as BGR, upright."""
    data = np.frombuffer(encoded, np.uint8)
    pixels = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH) if data.size else None
    if pixels is None:
        raise InputError(f"{what} is not a whole JPEG or PNG picture.")
    return _eight_bits(pixels)


def _decompress(message: Any, stamp_s: float) -> Frame:
    pixels = decode_picture(message.data, f"A compressed image of format '{message.format}'")
    # image_transport writes "ENCODING; CODEC compressed ORDER", and packs Bayer as grey.
    source, _, packing = message.format.lower().partition(";")
    kind = _ENCODINGS.get(source, ("bgr", 8))[0]
    if kind.startswith("bayer") and "bgr" not in packing:
        return _frame(stamp_s, pixels[..., 0], kind)
    return _frame(stamp_s, pixels, "rgb" if "compressed rgb" in packing else "bgr")


def _view(message: Any, rows: int, channels: int, bits: int) -> np.ndarray:
    """The message's pixels without a copy, skipping any padding at the end of its rows."""
    dtype = np.dtype(f"{'>' if message.is_bigendian else '<'}u{bits // 8}")
    pixel_bytes = channels * dtype.itemsize
    row_bytes = message.width * pixel_bytes
    step = message.step or row_bytes
    if (
        not rows * row_bytes
        or step < row_bytes
        or len(message.data) < step * (rows - 1) + row_bytes
    ):
        raise InputError(
            f"A {message.width}×{message.height} {message.encoding} image with step "
            f"{message.step} cannot be read from {len(message.data)} bytes. Check its driver."
        )
    shape, strides = (rows, message.width, channels), (step, pixel_bytes, dtype.itemsize)
    pixels = _eight_bits(np.ndarray(shape, dtype, message.data, strides=strides))
    return pixels[..., 0] if channels == 1 else pixels


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.itemsize == 1:
        return pixels
    # Sensors of 10, 12 or 14 bits often fill only the low end of a 16-bit word.
    brightest = int(pixels.max())
    depth = next(bits for bits in (10, 12, 14, 16) if brightest < 1 << bits)
    return (pixels >> (depth - 8)).astype(np.uint8)


def _frame(stamp_s: float, pixels: np.ndarray, kind: str) -> Frame:
    if kind in _PLAIN:
        return Frame(stamp_s, pixels, _PLAIN[kind][1])
    try:
        return Frame(stamp_s, cv2.cvtColor(pixels, _MOSAIC[kind][1]))  # type: ignore[arg-type]
    except cv2.error as error:
        raise InputError(f"A {kind} image must have an even width and height.") from error
