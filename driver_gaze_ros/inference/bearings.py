"""Where each cell of a density lies about straight ahead, and learning where that is."""

import math
from collections import deque
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from driver_gaze_ros.core.camera import Camera, rescale
from driver_gaze_ros.core.context import Context, Floats

_STEP_S = 0.19  # frames that are closer than this say the same
_MEMORY = 600  # observations: two minutes of straight driving
_HALF_TRUST = 10  # after this many, the estimate is half way from the optical axis
_LEAST_SPEED_MPS = 4.0
_GENTLEST_CURVE_M = 600.0
_LOOK_AHEAD_POINTS = 12


@lru_cache(maxsize=4)
def cell_angles(camera: Camera, grid: tuple[int, int]) -> Floats:
    """(rows, columns, 2): `Camera.angles` of the cells of a grid (columns, rows) over the frame."""
    cells = np.indices(grid[::-1])[::-1].reshape(2, -1).T
    return camera.angles(rescale(cells, grid, camera.size)).reshape(*grid[::-1], 2)


class StraightAhead:
    """The direction of travel in the camera: where the scene draws gaze on a straight road."""

    def __init__(self) -> None:
        self.angles = np.zeros(2)
        self._seen: deque[Floats] = deque(maxlen=_MEMORY)
        self._last_s = -math.inf

    def observe(self, context: Context, scene_peak_angles: Callable[[], Floats]) -> None:
        if abs(context.stamp_s - self._last_s) >= _STEP_S and _drives_straight(context):
            self._last_s = context.stamp_s
            self._seen.append(scene_peak_angles())
            trust = len(self._seen) / (len(self._seen) + _HALF_TRUST)
            self.angles = trust * np.median(self._seen, axis=0)


def _drives_straight(context: Context) -> bool:
    forward, left = context.road_ahead[:_LOOK_AHEAD_POINTS].T
    return (
        context.speed_mps > _LEAST_SPEED_MPS
        and abs(context.yaw_rate_radps) < context.speed_mps / _GENTLEST_CURVE_M
        and bool(np.all(np.abs(left) < 1 + forward**2 / (2 * _GENTLEST_CURVE_M)))
    )
