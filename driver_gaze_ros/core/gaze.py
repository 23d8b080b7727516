"""Measured gaze: its samples, the check of their units, and the density made from fixations."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.errors import Fault

NORMALISED_GAZE = Fault(
    "gaze_units",
    "The gaze looks like fractions of the image (0 to 1) or a unit ray. Publish it in the "
    "camera's pixels, with its code in z.",
)
SCALED_GAZE = Fault(
    "gaze_units",
    "The gaze stays far from the road, as if in the pixels of an image of another size. "
    "Publish it in the camera's pixels.",
)
_OTHER_SCALE = 1.25  # the monitor's offset calibration absorbs less than this
_WRONG_TO_PLAUSIBLE = 2.5
_SCALED_AFTER_S = 3.0
_TRUSTED_AFTER_S = 5.0

_FAR = 8  # sigmas; farther tails would be subnormal floats, which CPUs multiply slowly


class GazeCode(IntEnum):
    SCENE = 0
    MIRROR = 1
    CABIN = 2
    BLINK_OR_SACCADE = 3
    LOST = 4


@dataclass(frozen=True)
class Gaze:
    """Measured gaze in camera pixels, which are NaN where unknown. `code` is a `GazeCode`."""

    stamp_s: float
    u: float
    v: float
    code: int = 0


def on_scene(gaze: Gaze) -> bool:
    """Whether a sample counts as ground truth."""
    return gaze.code <= GazeCode.MIRROR and math.isfinite(gaze.u + gaze.v)


class GazeUnitsCheck:
    """Whether gaze is in the camera's pixels, judged by where it mostly lies.

    Drivers look near the road ahead most of the time. Gaze in another image's pixels lies on the
    diagonal instead: nearer to the origin on both axes, or farther on both. Once gaze has
    settled on the road, it is trusted, so that a long stare is never taken for wrong units.
    """

    def __init__(self) -> None:
        self._plausible_s = self._normalised_s = self._scaled_s = 0.0
        self._trusted = False

    @property
    def doubtful(self) -> bool:
        wrong_s = self._normalised_s + self._scaled_s
        return not self._trusted and wrong_s > _WRONG_TO_PLAUSIBLE * self._plausible_s

    @property
    def fault(self) -> Fault | None:
        if not self.doubtful:
            return None
        if self._normalised_s > self._scaled_s:
            return NORMALISED_GAZE
        return SCALED_GAZE if self._scaled_s >= _SCALED_AFTER_S else None

    def add(self, gaze: Gaze, road: tuple[float, float], duration_s: float) -> None:
        """`road` is the pixel at which the driver is expected to look."""
        if self._trusted or not math.isfinite(gaze.u + gaze.v):
            return
        # A ray's z is read as the code, so any code counts. Whole numbers mark missing samples.
        if max(abs(gaze.u), abs(gaze.v)) <= 1.5 and (gaze.u % 1 or gaze.v % 1):
            self._normalised_s += duration_s
        elif gaze.code == GazeCode.SCENE:
            scales = gaze.u / max(road[0], 1), gaze.v / max(road[1], 1)
            if max(scales) < 1 / _OTHER_SCALE or min(scales) > _OTHER_SCALE:
                self._scaled_s += duration_s
            else:
                self._plausible_s += duration_s
        wrong_s = self._normalised_s + self._scaled_s
        self._trusted = self._plausible_s > max(_TRUSTED_AFTER_S, wrong_s)


def truth_map(
    fixations: Floats, frame_size: tuple[int, int], sigma_px: float, grid_size: tuple[int, int]
) -> NDArray[np.float32]:
    """Sum one Gaussian for each fixation (n, 2), on a grid (rows, columns) that spans the frame.

    Sizes are (width, height), and pixel (0, 0) is the centre of the first. The Gaussians are
    round in the frame's pixels, whatever the grid's aspect ratio, and the result sums to 1.
    """

    def profiles(axis: int) -> NDArray[np.float32]:
        cell_px = frame_size[axis] / grid_size[axis]
        centres = (np.arange(grid_size[axis], dtype=np.float32) + 0.5) * cell_px - 0.5
        distances = (centres - fixations[:, axis, None].astype(np.float32)) / sigma_px
        return np.exp(-0.5 * np.minimum(distances**2, _FAR**2), dtype=np.float32)

    density = profiles(1).T @ profiles(0)
    return density / density.sum()
