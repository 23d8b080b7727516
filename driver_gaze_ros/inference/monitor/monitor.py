"""From measured gaze and predicted densities to verdicts."""

import math
from collections import deque

import numpy as np

from driver_gaze_ros.context import Floats
from driver_gaze_ros.drives.drive import Gaze, GazeCode
from driver_gaze_ros.inference.camera import Camera, rescale
from driver_gaze_ros.inference.monitor.verdict import LOOKING_AWAY, Alarm, Verdict

WINDOW_S = 1.0
RAISE_BELOW, CLEAR_ABOVE = 0.15, 0.4


class Monitor:
    def __init__(self) -> None:
        self._pending: deque[Gaze] = deque(maxlen=10_000)
        self._newest: Gaze | None = None
        self._seen_s = -math.inf
        self._level = 1.0
        self._alarm: Alarm | None = None

    def add_gaze(self, gaze: Gaze) -> None:
        self._pending.append(gaze)

    def update(self, stamp_s: float, density: Floats, camera: Camera) -> Verdict:
        while self._pending and self._pending[0].stamp_s <= stamp_s:
            gaze = self._pending.popleft()
            step_s = gaze.stamp_s - self._newest.stamp_s if self._newest else 0.0
            self._newest = gaze
            if gaze.code <= GazeCode.CABIN:
                self._seen_s = gaze.stamp_s
                share = -math.expm1(-min(max(step_s, 0.0), 0.2) / WINDOW_S)
                self._level += share * (_fit(gaze, density, camera) - self._level)
        if abs(stamp_s - self._seen_s) > 1.0:
            self._alarm = None
            return Verdict(stamp_s, gaze=self._newest)
        if self._level > CLEAR_ABOVE:
            self._alarm = None
        elif self._level < RAISE_BELOW and not self._alarm:
            self._alarm = Alarm(LOOKING_AWAY, stamp_s)
        return Verdict(stamp_s, self._level, (self._alarm,) if self._alarm else (), self._newest)


def _fit(gaze: Gaze, density: Floats, camera: Camera) -> float:
    if gaze.code != GazeCode.SCENE or not math.isfinite(gaze.u + gaze.v):
        return 0.0
    grid = density.shape[1], density.shape[0]
    cell = rescale(np.array([gaze.u, gaze.v]), camera.size, grid).round()
    column, row = cell.clip(0, np.subtract(grid, 1)).astype(int)
    return min(float(density[density <= density[row, column]].sum()) / 0.1, 1.0)
