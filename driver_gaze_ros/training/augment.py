"""Turning a few daylight photographs into what many dash cameras might see."""

import cv2
import numpy as np
from numpy.random import Generator

from driver_gaze_ros.core.context import Floats, Pixels

_ASPECT_RATIOS = (1.2, 3.5)
_VIEW_WIDTHS = (0.65, 1.5)  # of the photograph's
_OVERHANG = 0.28  # more would mirror the far end of the road into view
_MARGIN = (0.1, 0.15)  # of the view, kept between the usual gaze and the edges
_ROLL_DEG = 3.0


def random_view(image: Pixels, fixations: Floats, rng: Generator) -> tuple[Pixels, Floats]:
    """The scene through another lens and mounting: zoom, aspect ratio, shift, roll and mirror.

    The place where people looked lands anywhere in the view, so position alone predicts little.
    """
    size = np.array(image.shape[1::-1], float)
    width = size[0] * _log_uniform(rng, *_VIEW_WIDTHS)
    view = np.array([width, width / _log_uniform(rng, *_ASPECT_RATIOS)])
    view = np.minimum(view, size * (1 + 2 * _OVERHANG)).round()
    gaze = np.median(fixations, axis=0)
    earliest = np.maximum(gaze - view * (1 - np.array(_MARGIN)), -size * _OVERHANG)
    latest = np.minimum(gaze - view * _MARGIN, size * (1 + _OVERHANG) - view)
    corner = earliest + rng.random(2) * (latest - earliest)

    warp = cv2.getRotationMatrix2D(tuple(gaze), rng.normal(0, _ROLL_DEG), 1)
    warp[:, 2] -= corner
    if rng.random() < 0.5:
        warp[0] = (0, 0, view[0] - 1) - warp[0]
    seen = cv2.warpAffine(
        image,
        warp,
        (int(view[0]), int(view[1])),
        flags=cv2.INTER_NEAREST,  # enough, since the scale is 1 and the view is shrunk next
        borderMode=cv2.BORDER_REFLECT,
    )
    return np.asarray(seen, np.uint8), fixations @ warp[:, :2].T + warp[:, 2]


def random_look(frame: Pixels, gaze_row: float, rng: Generator) -> Pixels:
    """The frame (rows, columns, 3) in other light, on another sensor, perhaps over a bonnet."""
    image: np.ndarray = frame.copy()
    if rng.random() < 0.25:
        image = _night(image, gaze_row, rng)
    if rng.random() < 0.3:
        _draw_bonnet(image, gaze_row, rng)
    if rng.random() < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 2.0))
    image = _expose(image, rng)
    if rng.random() < 0.2:
        noise = rng.standard_normal(image.shape[:2], np.float32) * rng.uniform(1, 8)
        image = cv2.add(image, cv2.merge([noise] * 3), dtype=cv2.CV_8U)
    return np.asarray(image, np.uint8)


def _expose(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Change the tone curve, white balance and saturation; one picture in five turns grey."""
    levels = np.linspace(0, 1, 256) ** _log_uniform(rng, 0.6, 1.8)
    levels = levels * _log_uniform(rng, 0.5, 1.4) + rng.uniform(-0.04, 0.08)
    image = cv2.LUT(image, (255 * levels).clip(0, 255).astype(np.uint8))
    saturation = 0.0 if rng.random() < 0.2 else rng.uniform(0.6, 1.6)
    mix = saturation * np.diag(rng.normal(1, 0.05, 3)) + (1 - saturation) / 3
    return cv2.transform(image, mix)


def _night(image: np.ndarray, gaze_row: float, rng: Generator) -> np.ndarray:
    """Darken the sky and scatter lamps, which must not pass for the end of the road."""
    height, width = image.shape[:2]
    light = np.interp(
        np.arange(height), (gaze_row - height / 4, gaze_row), (rng.uniform(0, 0.4), 1)
    )
    tint = np.array([1, rng.uniform(0.7, 1), rng.uniform(0.4, 1)]) * rng.uniform(0.3, 0.8)
    shade = cv2.resize((255 * light[:, None, None] * tint).astype(np.uint8), (width, height))
    lamps = np.zeros_like(image)
    for _ in range(rng.integers(3, 14)):
        centre = int(rng.integers(width)), int(rng.uniform(0, gaze_row + height / 20))
        colour = 255, int(rng.integers(150, 256)), int(rng.integers(80, 256))
        cv2.circle(lamps, centre, int(rng.integers(1, 5)), colour, cv2.FILLED)
    lamps = cv2.add(cv2.blur(lamps, (3, 3)), cv2.blur(lamps, (11, 11)))
    return cv2.add(cv2.multiply(image, shade, scale=1 / 255), lamps)


def _draw_bonnet(image: np.ndarray, gaze_row: float, rng: Generator) -> None:
    height, width = image.shape[:2]
    rise = (height - gaze_row) * rng.uniform(0.15, 0.6)
    centre = int(width * rng.uniform(0.3, 0.7)), height
    axes = int(width * rng.uniform(0.5, 1.5)), max(int(rise), 1)
    colour = (rng.uniform(0, 110) + rng.uniform(0, 30, 3)).tolist()
    cv2.ellipse(image, centre, axes, 0, 0, 360, colour, cv2.FILLED, cv2.LINE_AA)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()
