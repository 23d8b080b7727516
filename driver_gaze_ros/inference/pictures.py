"""A density as people look at it: a grey saliency image, or a glow over the frame."""

import cv2
import numpy as np

from driver_gaze_ros.context import Floats, Pixels
from driver_gaze_ros.inference.camera import rescale
from driver_gaze_ros.inference.frame import Frame, at_most

SALIENCY_WIDTH_PX = 480
OVERLAY_WIDTH_PX = 960

_LEVELS = np.arange(256, dtype=np.uint8)[np.newaxis]
_OPACITY = 0.65 * (_LEVELS[..., np.newaxis] / 255) ** 0.6
_COLOURS = cv2.applyColorMap(64 + (_LEVELS * 0.7).astype(np.uint8), cv2.COLORMAP_INFERNO)
_GLOW = (_COLOURS * _OPACITY).round().astype(np.uint8)
_SHOW_THROUGH = (255 * (1 - _OPACITY)).round().astype(np.uint8).repeat(3, axis=2)


def saliency_image(density: Floats, size: tuple[int, int], dtype: type = np.uint8) -> np.ndarray:
    """The density at `size`, with its peak at the largest value of `dtype`."""
    smooth = cv2.resize(density, size, interpolation=cv2.INTER_CUBIC)
    np.maximum(smooth, 0, out=smooth)
    return (smooth * (np.iinfo(dtype).max / smooth.max()) + 0.5).astype(dtype)


def overlay_image(
    frame: Frame, density: Floats, peaks: Floats, width_px: int = OVERLAY_WIDTH_PX
) -> Pixels:
    """The frame in BGR with the density glowing on it, and a ring on each attention point."""
    size = at_most(frame.size, width_px)
    # The glow is smooth, so it is coloured while small.
    levels = cv2.cvtColor(saliency_image(density, at_most(size, 320)), cv2.COLOR_GRAY2BGR)
    glow, show_through = (cv2.resize(cv2.LUT(levels, lut), size) for lut in (_GLOW, _SHOW_THROUGH))
    picture = cv2.cvtColor(frame.rgb(size), cv2.COLOR_RGB2BGR)
    picture = cv2.add(cv2.multiply(picture, show_through, scale=1 / 255), glow)
    for (u, v), weight in zip(rescale(peaks[:, :2], frame.size, size), peaks[:, 2], strict=True):
        radius = round(size[0] * 0.015 * weight**0.5) + 2
        for colour, thickness in (((0, 0, 0), 3), ((255, 255, 255), 1)):
            cv2.circle(picture, (round(u), round(v)), radius, colour, thickness, cv2.LINE_AA)
    return picture  # type: ignore[return-value]
