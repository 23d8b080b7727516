"""Where a gaze sample lies, relative to the prediction and to its usual place.

A direction is a complex number of degrees: to the right, and upward.
"""

from dataclasses import dataclass

import numpy as np

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.inference.points import find_peaks

_MEMORY_S = 30.0
_PRIOR_S = 1.0  # the weight of a running mean's starting value
_CALIBRATING_DEG = 15.0  # gaze that is farther from the prediction says nothing of the tracker
_DENSE_OF_PEAK = 0.5
MIN_PEAK_WEIGHT = 0.15  # a peak with less of the predicted attention is no reason to look there


def directions(camera: Camera, pixels: Floats) -> list[complex]:
    x, y, z = camera.rays(pixels).T
    return (np.degrees(np.arctan2(x, z)) - 1j * np.degrees(np.arcsin(y))).tolist()


@dataclass(frozen=True)
class Peak:
    direction: complex
    pixel: tuple[float, float]
    weight: float


class PredictedPeaks:
    """A density and its peaks, heaviest first. Peaks do not move with the density's sharpness,
    so one threshold serves every model."""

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
class Glance:
    """Gaze on the scene, with the tracker's offset taken out."""

    direction: complex
    from_usual: complex  # from where the prediction usually is
    nearest: Peak
    dense: bool  # the density there is at least half its peak, which for a broad one reaches far

    @property
    def miss_deg(self) -> float:
        return abs(self.direction - self.nearest.direction)


class GazeCalibration:
    """Learns where the prediction usually is, and by how much gaze usually misses it. Trackers
    slip and drivers differ, by several degrees."""

    def __init__(self) -> None:
        self._offset = _RunningMean(0j)
        self._usual: _RunningMean | None = None

    def correct(self, direction: complex, dense: bool, peaks: list[Peak], step_s: float) -> Glance:
        main = peaks[0].direction
        self._usual = self._usual or _RunningMean(main)
        self._usual.add(main, step_s)
        if abs(direction - main) < _CALIBRATING_DEG:
            self._offset.add(direction - main, step_s)
        direction -= self._offset.value
        salient = [peak for peak in peaks if peak.weight >= MIN_PEAK_WEIGHT] or peaks
        nearest = min(salient, key=lambda peak: abs(direction - peak.direction))
        return Glance(direction, direction - self._usual.value, nearest, dense)


@dataclass
class _RunningMean:
    value: complex
    seen_s: float = _PRIOR_S

    def add(self, value: complex, step_s: float) -> None:
        self.seen_s = min(self.seen_s + step_s, _MEMORY_S)
        self.value += (value - self.value) * step_s / self.seen_s
