"""Image messages as frames. Messages from rclpy and from bags have the same fields."""

from collections import deque
from typing import Any

import cv2
import numpy as np

from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.core.limits import check_image_size
from driver_gaze_ros.messages.codecs import decode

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
_DEPTH_MEMORY = 750  # frames: half a minute, after which one corrupt frame is forgotten


class ImageReader:
    """Decodes one camera's messages, whether Image or CompressedImage.

    `needed_size` is the largest width and height at which the frames will be used.
    """

    def __init__(self, needed_size: tuple[int, int] | None = None) -> None:
        # With twice that, shrinking gives nearly the picture that a full decoding would.
        self._least_size = needed_size and (2 * needed_size[0], 2 * needed_size[1])
        self._depths: deque[int] = deque(maxlen=_DEPTH_MEMORY)

    def __call__(self, message: Any, stamp_s: float) -> Frame:
        if hasattr(message, "format"):
            return self._decompress(message, stamp_s)
        if message.encoding.lower() not in _ENCODINGS:
            raise InputError(
                f"The image encoding '{message.encoding}' is not supported. "
                "Have the camera publish rgb8, bgr8, mono8, Bayer or YUV."
            )
        check_image_size(message.width, message.height, "A camera image")
        kind, bits = _ENCODINGS[message.encoding.lower()]
        channels = (_PLAIN.get(kind) or _MOSAIC[kind])[0]
        rows = message.height * 3 // 2 if kind.startswith("nv") else message.height
        return _frame(stamp_s, self.eight_bits(_view(message, rows, channels, bits)), kind)

    def eight_bits(self, pixels: np.ndarray) -> np.ndarray:
        """Sensors of 10, 12 or 14 bits often fill only the low end of a 16-bit word. A dark frame
        looks shallower than it is, so the deepest of the recent frames sets the scale."""
        if pixels.itemsize == 1:
            return pixels
        self._depths.append(max(int(pixels.max()).bit_length(), 10))
        depth = max(self._depths)
        return (pixels >> (depth + depth % 2 - 8)).astype(np.uint8)

    def _decompress(self, message: Any, stamp_s: float) -> Frame:
        # image_transport writes "ENCODING; CODEC compressed ORDER", and packs Bayer as grey.
        source, _, packing = message.format.lower().partition(";")
        kind = _ENCODINGS.get(source.strip(), ("bgr", 8))[0]
        mosaic = kind.startswith("bayer") and not any(order in packing for order in ("bgr", "rgb"))
        pixels, size = decode(
            message.data,
            f"A compressed image of format '{message.format}'",
            upright=False,  # as CameraInfo describes it
            least_size=None if mosaic else self._least_size,
        )
        pixels = self.eight_bits(pixels)
        if mosaic:
            return _frame(stamp_s, pixels[..., 0], kind)
        to_rgb = None if "compressed rgb" in packing else cv2.COLOR_BGR2RGB
        return Frame(stamp_s, pixels, to_rgb, size if size != pixels.shape[1::-1] else None)


def decode_image(encoded: Any, what: str) -> np.ndarray:
    """The bytes of a picture file as 8-bit BGR, upright."""
    return ImageReader().eight_bits(decode(encoded, what, upright=True).bgr)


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
    pixels = np.ndarray(shape, dtype, message.data, strides=strides)
    return pixels[..., 0] if channels == 1 else pixels


def _frame(stamp_s: float, pixels: np.ndarray, kind: str) -> Frame:
    if kind in _PLAIN:
        return Frame(stamp_s, pixels, _PLAIN[kind][1])
    try:
        return Frame(stamp_s, cv2.cvtColor(pixels, _MOSAIC[kind][1]))  # type: ignore[arg-type]
    except cv2.error as error:
        raise InputError(f"A {kind} image must have an even width and height.") from error
