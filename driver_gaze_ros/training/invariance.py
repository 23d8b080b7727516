"""Whether a model reads the scene: its peak should stay on one scene point as the image changes."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from driver_gaze_ros.core.context import Floats, Pixels

# A changed image, and where its top left corner lies in the original (x, y).
View = tuple[np.ndarray, tuple[int, int]]
Model = Callable[[Pixels], Floats]  # from a BGR image to a density that spans it


def _window(image: Pixels, left: float, top: float, width: float, height: float) -> View:
    """A part of the image, given in fractions of its size; black where it reaches outside."""
    rows, columns = image.shape[:2]
    x, y = round(left * columns), round(top * rows)
    move = np.array([[1, 0, -x], [0, 1, -y]], float)
    return cv2.warpAffine(image, move, (round(width * columns), round(height * rows))), (x, y)


def _crop_to(image: Pixels, aspect_ratio: float) -> View:
    height = image.shape[1] / aspect_ratio / image.shape[0]
    return _window(image, 0, (1 - height) / 2, 1, height)


def _grey(image: Pixels) -> View:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR), (0, 0)


def _dark(image: Pixels) -> View:
    return (0.3 * 255 * (image / 255) ** 1.5).astype(np.uint8), (0, 0)


CHANGES: dict[str, Callable[[Pixels], View]] = {
    "shifted left 20 %": partial(_window, left=0.2, top=0, width=1, height=1),
    "shifted right 20 %": partial(_window, left=-0.2, top=0, width=1, height=1),
    "shifted up 20 %": partial(_window, left=0, top=0.2, width=1, height=1),
    "shifted down 20 %": partial(_window, left=0, top=-0.2, width=1, height=1),
    "cropped to the top left 75 %": partial(_window, left=0, top=0, width=0.75, height=0.75),
    "cropped to the bottom right 75 %": partial(
        _window, left=0.25, top=0.25, width=0.75, height=0.75
    ),
    "zoomed out 1.5 times": partial(_window, left=-0.4, top=-0.1, width=1.5, height=1.5),
    "darkened": _dark,
    "grey": _grey,
    "cut to 16:9": partial(_crop_to, aspect_ratio=16 / 9),
    "cut to 3.3:1": partial(_crop_to, aspect_ratio=3.3),
}


def peak_drifts(model: Model, bgr: Pixels) -> dict[str, float]:
    """How far each change moves the peak over the scene, in widths of the narrower view."""
    original = peak(model, bgr)
    drifts = {}
    for name, change in CHANGES.items():
        view, corner = change(bgr)
        distance_px = float(np.linalg.norm(peak(model, view) + corner - original))
        drifts[name] = distance_px / min(view.shape[1], bgr.shape[1])
    return drifts


def peak(model: Model, bgr: Pixels) -> np.ndarray:
    """The likeliest pixel (x, y)."""
    return np.array(cv2.minMaxLoc(cv2.resize(model(bgr), bgr.shape[1::-1]))[3])
