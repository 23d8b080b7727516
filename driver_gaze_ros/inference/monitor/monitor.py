"""From measured gaze and predicted densities to verdicts."""

import math
from collections import deque

import numpy as np

from driver_gaze_ros.context import Floats
from driver_gaze_ros.drives.drive import Gaze, GazeCode
from driver_gaze_ros.inference.camera import Camera
from driver_gaze_ros.inference.monitor.attentiveness import (
    CABIN_PACE,
    MIRROR_PACE,
    Attentiveness,
    judge,
)
from driver_gaze_ros.inference.monitor.looks import Habits, Prediction, directions
from driver_gaze_ros.inference.monitor.regions import Regions
from driver_gaze_ros.inference.monitor.verdict import LOOKING_AWAY, Alarm, Verdict

THRESHOLD = 0.4  # any higher, and `mean_prior` nears one false alarm in five minutes
HYSTERESIS = 0.3
BLIND_S = 1.0  # longer than any blink
LOST_S = 0.25  # when the tracker itself says so

_LONGEST_STEP_S = 0.25  # a sample speaks for no longer than this
_OLDEST_S = 4.0  # enough for an alarm, so that a slow model raises them too
_MOST_WAITING = 20_000


class Monitor:
    """Takes gaze on the camera's clock. A verdict rests on nothing stamped after it.

    *Looking away* is raised when attentiveness falls below `threshold`, and ends `HYSTERESIS`
    above it.
    """

    def __init__(self, threshold: float = THRESHOLD) -> None:
        self._threshold = threshold
        self._waiting: deque[Gaze] = deque(maxlen=_MOST_WAITING)
        self._prediction: Prediction | None = None
        self._stamp_s = -math.inf
        self._start_drive()

    def add_gaze(self, gaze: Gaze) -> None:
        while self._waiting and self._waiting[-1].stamp_s > gaze.stamp_s:
            self._waiting.pop()  # the bag has looped, or the clock was set
        self._waiting.append(gaze)

    def update(self, stamp_s: float, density: Floats, camera: Camera) -> Verdict:
        """Judge the gaze up to this frame by its density (rows, columns), which sums to 1."""
        if stamp_s < self._stamp_s:
            self._start_drive()
        self._prediction = Prediction(density, camera) if 0 < density.sum() < math.inf else None
        if self._prediction:
            self._regions.follow(stamp_s, self._prediction.peaks)
        return self.advance(stamp_s)

    def advance(self, stamp_s: float) -> Verdict:
        """`update` for a frame that the model skipped: the last density stands in."""
        if stamp_s < self._stamp_s:
            self._start_drive()
        self._stamp_s = stamp_s
        due = []
        while self._waiting and self._waiting[0].stamp_s <= stamp_s:
            due.append(self._waiting.popleft())
        oldest_s = max(stamp_s - _OLDEST_S, self._newest.stamp_s if self._newest else -math.inf)
        if self._prediction and (due := [gaze for gaze in due if gaze.stamp_s >= oldest_s]):
            pixels = np.array([(gaze.u, gaze.v) for gaze in due])
            for gaze, way in zip(due, directions(self._prediction.camera, pixels), strict=True):
                self._see(gaze, way, self._prediction)
        return self._verdict(stamp_s)

    def _start_drive(self) -> None:
        self._habits = Habits()
        self._newest: Gaze | None = None
        self._seen_s = -math.inf  # when the eyes were last seen
        self._attentiveness, self._regions = Attentiveness(), Regions()
        self._away: Alarm | None = None

    def _see(self, gaze: Gaze, direction: complex, prediction: Prediction) -> None:
        before_s = self._newest.stamp_s if self._newest else gaze.stamp_s
        self._newest, step_s = gaze, min(gaze.stamp_s - before_s, _LONGEST_STEP_S)
        on_scene = gaze.code == GazeCode.SCENE and math.isfinite(abs(direction))
        if not on_scene and gaze.code not in (GazeCode.MIRROR, GazeCode.CABIN):
            return  # time stands still in a blink
        if gaze.stamp_s - self._seen_s > BLIND_S:  # the eyes may have been anywhere
            self._attentiveness, self._away = Attentiveness(), None
            self._regions.excuse()
        self._seen_s = gaze.stamp_s
        if on_scene:
            dense = prediction.is_dense_at(gaze.u, gaze.v)
            look = self._habits.look(direction, dense, prediction.peaks, step_s)
            evidence, pace = judge(look)
            self._regions.add(look, not pace, step_s)
        else:
            evidence, pace = 0.0, MIRROR_PACE if gaze.code == GazeCode.MIRROR else CABIN_PACE
        self._attentiveness.add(evidence, pace, step_s)

    def _verdict(self, stamp_s: float) -> Verdict:
        gaze = self._newest if self._newest and stamp_s - self._newest.stamp_s <= BLIND_S else None
        patience_s = LOST_S if gaze and gaze.code == GazeCode.LOST else BLIND_S
        if not self._prediction or stamp_s - self._seen_s > patience_s:
            return Verdict(stamp_s, gaze=gaze)
        score = self._attentiveness.value
        if score > self._threshold + HYSTERESIS:
            self._away = None
        elif score < self._threshold and not self._away:
            self._away = Alarm(LOOKING_AWAY, stamp_s)
        away = [self._away] if self._away else []
        return Verdict(stamp_s, score, (*away, *self._regions.alarms(stamp_s)), gaze)
