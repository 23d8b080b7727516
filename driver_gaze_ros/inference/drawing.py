"""A density as people look at it: a grey saliency image, a heat map, or a glow over the frame."""

import cv2
import numpy as np

from driver_gaze_ros.core.camera import rescale
from driver_gaze_ros.core.context import Floats, Pixels
from driver_gaze_ros.core.frame import Frame, at_most
from driver_gaze_ros.inference.points import NO_GLIMPSES

SALIENCY_WIDTH_PX = 480
OVERLAY_WIDTH_PX = 960

_TRAIL_BGR = (255, 230, 0)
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


def heat_image(density: Floats, size: tuple[int, int]) -> Pixels:
    """The density alone in BGR, coloured by its square root so that faint parts show."""
    levels = saliency_image(np.sqrt(density), size)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)  # type: ignore[return-value]


def overlay_image(
    frame: Frame,
    density: Floats,
    peaks: Floats,
    width_px: int = OVERLAY_WIDTH_PX,
    trail: Floats = NO_GLIMPSES,
) -> Pixels:
    """The frame in BGR with the density glowing on it, a ring on each peak, and any trail."""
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
    if len(trail):
        _draw_trail(picture, trail, frame.size)
    return picture  # type: ignore[return-value]


def _draw_trail(picture: np.ndarray, trail: Floats, frame_size: tuple[int, int]) -> None:
    """A line through the glimpses, a box on the one taken of this frame, a cross on the point."""
    size = picture.shape[1], picture.shape[0]
    centre, sides = trail[-2, :2], trail[-2, 2:]
    places = np.vstack([trail[:, :2], centre - sides / 2, centre + sides / 2])
    *path, point, corner, opposite = rescale(places, frame_size, size).round().astype(int).tolist()
    cv2.polylines(picture, [np.array(path)], False, _TRAIL_BGR, 1, cv2.LINE_AA)
    for stop in path:
        cv2.circle(picture, stop, 2, _TRAIL_BGR, cv2.FILLED, cv2.LINE_AA)
    cv2.rectangle(picture, corner, opposite, _TRAIL_BGR)
    for colour, thickness in (((0, 0, 0), 4), (_TRAIL_BGR, 2)):
        cv2.drawMarker(picture, point, colour, cv2.MARKER_CROSS, size[0] // 50 + 6, thickness)
