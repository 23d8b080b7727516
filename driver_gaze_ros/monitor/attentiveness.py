"""Where gaze lies relative to the prediction, and the attentiveness score that follows from it.

The score is how much recent glances resemble driving, times a factor for time off the road.
The constants were chosen on DR(eye)VE's runs 1-37: see `benchmarks/monitor.py`.
"""

import math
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

WINDOW_S = 0.6
PRIOR = 3.0  # log odds, so gaze that rests on the prediction scores 0.95
WEIGHTS = {"explained": 3.0, "raised": -2.0, "missing": -1.0}

GRACE_S, LIMIT_S = 1.0, 2.75  # the time off the road at which the score starts to fall, and is 0
RECOVERY = 5.0  # seconds taken off that time for each second on the road
MIRROR_RATE, CABIN_RATE = 0.5, 1.0
ON_ROAD_DEG, OFF_ROAD_DEG = 15.0, 25.0  # from the nearest peak
LOWEST_SCENE_DEG = -18.0  # below this is the dashboard, whatever the tracker calls it
STANDING_MPS, MOVING_MPS = 1.5, 3.0  # between these, a look around starts to count as off the road


def directions(camera: Camera, pixels: Floats | list[tuple[float, float]]) -> list[complex]:
    """Degrees to the right (real) and upward (imaginary), for pixels (N, 2)."""
    if camera.distortion or camera.distortion_model == "equidistant":
        rays = camera.rays(np.asarray(pixels)).tolist()
    else:  # for a frame's few gaze samples, NumPy would take ten times as long
        rays = [((u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, 1.0) for u, v in pixels]
    return [
        complex(math.degrees(math.atan2(x, z)), -math.degrees(math.atan2(y, math.hypot(x, z))))
        if math.isfinite(x + y)
        else complex(math.nan, math.nan)
        for x, y, z in rays
    ]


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


@dataclass(slots=True)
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


def cues(glance: Glance) -> dict[str, float]:
    """What `WEIGHTS` weigh. Each is zero for gaze that rests on the usual prediction."""
    return {
        # The prediction has left its usual place, and the gaze has gone with it.
        "explained": max(math.log((abs(glance.from_usual) + 2) / (glance.miss_deg + 2)), 0.0),
        # The road and its traffic are below the horizon; signs, houses and views are above.
        "raised": _raised(glance),
        "missing": math.tanh(glance.miss_deg / 10),
    }


class Attentiveness:
    def __init__(self) -> None:
        self._evidence = 0.0
        self.off_road_s = 0.0

    @property
    def value(self) -> float:
        time_factor = min((LIMIT_S - self.off_road_s) / (LIMIT_S - GRACE_S), 1.0)
        return time_factor / (1 + math.exp(-PRIOR - self._evidence))

    def add(self, evidence: float, off_road_rate: float, step_s: float) -> None:
        """`off_road_rate` is how fast the time off the road runs: 0 while the eyes are on it."""
        self._evidence -= (evidence - self._evidence) * math.expm1(-step_s / WINDOW_S)
        rate = off_road_rate if off_road_rate > 0 else -RECOVERY
        self.off_road_s = min(max(self.off_road_s + rate * step_s, 0.0), LIMIT_S)


def motion_factor(speed_mps: float | None) -> float:
    """0 for a standing vehicle and 1 for a moving one, as one of unknown speed may be."""
    if speed_mps is None:
        return 1.0
    return min(max((abs(speed_mps) - STANDING_MPS) / (MOVING_MPS - STANDING_MPS), 0.0), 1.0)


def score_glance(glance: Glance, motion: float) -> tuple[float, float]:
    """The evidence for attention, in log odds, and how fast time off the road runs."""
    if not glance.dense and glance.from_usual.imag < LOWEST_SCENE_DEG:
        return 0.0, CABIN_RATE
    evidence = sum(WEIGHTS[name] * value for name, value in cues(glance).items())
    away = min(max((glance.miss_deg - ON_ROAD_DEG) / (OFF_ROAD_DEG - ON_ROAD_DEG), 0.0), 1.0)
    # A low look to the side is mostly a check of a side road, and may take longer.
    return evidence, 0.0 if glance.dense else motion * away * (1 + 0.6 * _raised(glance))


def _raised(glance: Glance) -> float:
    return math.tanh(glance.from_usual.imag / 4)
