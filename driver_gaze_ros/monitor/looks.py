"""Where a gaze sample lies, beside the prediction and beside the driver's habit.

A direction is a complex number of degrees: to the right, and upward.
"""

from dataclasses import dataclass

import numpy as np

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.inference.points import find_peaks

_HABIT_S = 30.0
_FIRST_GUESS_S = 1.0  # what a habit's starting value counts for
_CALIBRATING_DEG = 15.0  # gaze that is farther from the prediction says nothing of the tracker
_DENSE_OF_PEAK = 0.5
LIGHT = 0.15  # a peak with less of the predicted attention is no reason to look there


def directions(camera: Camera, pixels: Floats) -> list[complex]:
    x, y, z = camera.rays(pixels).T
    return (np.degrees(np.arctan2(x, z)) - 1j * np.degrees(np.arcsin(y))).tolist()


@dataclass(frozen=True)
class Peak:
    direction: complex
    pixel: tuple[float, float]
    weight: float


class PredictedPeaks:
    """A density and its peaks, heaviest first. Peaks stay put however sharp the density is, which
    is why one threshold serves every model."""

    def __init__(self, density: Floats, camera: Camera) -> None:
        self.camera = camera
        self._dense = density >= _DENSE_OF_PEAK * density.max()
        found = find_peaks(density, camera.size)
        self.peaks = [
            Peak(direction, (u, v), weight)
            for direction, (u, v, weight) in zip(
                directions(camera, found[:, :2]), found.tolist(), strict=True
            )
        ]

    def is_dense_at(self, u: float, v: float) -> bool:
        (rows, columns), (width, height) = self._dense.shape, self.camera.size
        row, column = (v + 0.5) * rows / height, (u + 0.5) * columns / width
        inside = 0 <= row < rows and 0 <= column < columns
        return inside and bool(self._dense[int(row), int(column)])


@dataclass(frozen=True)
class Look:
    """Gaze on the scene, with the tracker's offset taken out."""

    direction: complex
    from_usual: complex  # from where the prediction usually is
    nearest: Peak
    dense: bool  # in the thick of the density, which for a broad one reaches far from any peak

    @property
    def miss_deg(self) -> float:
        return abs(self.direction - self.nearest.direction)


class Habits:
    """Learns where the prediction usually is, and by how much gaze usually misses it. Trackers
    slip and drivers differ, by several degrees."""

    def __init__(self) -> None:
        self._offset = _RunningMean(0j)
        self._usual: _RunningMean | None = None

    def look(self, direction: complex, dense: bool, peaks: list[Peak], step_s: float) -> Look:
        main = peaks[0].direction
        self._usual = self._usual or _RunningMean(main)
        self._usual.add(main, step_s)
        if abs(direction - main) < _CALIBRATING_DEG:
            self._offset.add(direction - main, step_s)
        direction -= self._offset.value
        reasons = [peak for peak in peaks if peak.weight >= LIGHT] or peaks
        nearest = min(reasons, key=lambda peak: abs(direction - peak.direction))
        return Look(direction, direction - self._usual.value, nearest, dense)


@dataclass
class _RunningMean:
    value: complex
    seen_s: float = _FIRST_GUESS_S

    def add(self, value: complex, step_s: float) -> None:
        self.seen_s = min(self.seen_s + step_s, _HABIT_S)
        self.value += (value - self.value) * step_s / self.seen_s
