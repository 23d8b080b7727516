"""From measured gaze and predicted densities to attentiveness and alarms."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.gaze import Gaze, GazeCode
from driver_gaze_ros.core.timing import ClockOffset
from driver_gaze_ros.monitor.attentiveness import CABIN_PACE, MIRROR_PACE, Attentiveness, judge
from driver_gaze_ros.monitor.looks import Habits, PredictedPeaks, directions
from driver_gaze_ros.monitor.regions import Regions
from driver_gaze_ros.monitor.state import LOOKING_AWAY, Alarm, MonitorState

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
        self._prediction: PredictedPeaks | None = None
        self._stamp_s = -math.inf
        self._start_drive()

    def add_gaze(self, gaze: Gaze) -> None:
        while self._waiting and self._waiting[-1].stamp_s > gaze.stamp_s:
            self._waiting.pop()  # the bag has looped, or the clock was set
        self._waiting.append(gaze)

    def update(self, stamp_s: float, density: Floats, camera: Camera) -> MonitorState:
        """Judge the gaze up to this frame by its density (rows, columns), which sums to 1."""
        if stamp_s < self._stamp_s:
            self._start_drive()
        self._prediction = PredictedPeaks(density, camera) if 0 < density.sum() < math.inf else None
        if self._prediction:
            self._regions.follow(stamp_s, self._prediction.peaks)
        return self.advance(stamp_s)

    def advance(self, stamp_s: float) -> MonitorState:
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

    def _see(self, gaze: Gaze, direction: complex, prediction: PredictedPeaks) -> None:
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

    def _verdict(self, stamp_s: float) -> MonitorState:
        gaze = self._newest if self._newest and stamp_s - self._newest.stamp_s <= BLIND_S else None
        patience_s = LOST_S if gaze and gaze.code == GazeCode.LOST else BLIND_S
        if not self._prediction or stamp_s - self._seen_s > patience_s:
            return MonitorState(stamp_s, gaze=gaze)
        score = self._attentiveness.value
        if score > self._threshold + HYSTERESIS:
            self._away = None
        elif score < self._threshold and not self._away:
            self._away = Alarm(LOOKING_AWAY, stamp_s)
        away = [self._away] if self._away else []
        return MonitorState(stamp_s, score, (*away, *self._regions.alarms(stamp_s)), gaze)


class GazeClock:
    """A frame is heard of only once the model has answered, however long that takes. But it was
    taken since the answer before, so the clocks agree if its stamp is among the gaze since then."""

    def __init__(self) -> None:
        self._clocks = ClockOffset()
        self._first_s, self._last_s = math.inf, -math.inf

    @property
    def offset_s(self) -> float:
        """How far the camera's clock is ahead of the tracker's."""
        return self._clocks.offset_s

    def restamped(self, gaze: Gaze) -> Gaze:
        self._first_s, self._last_s = min(self._first_s, gaze.stamp_s), gaze.stamp_s
        return replace(gaze, stamp_s=gaze.stamp_s + self.offset_s)

    def see_frame(self, stamp_s: float, arrival_s: float) -> None:
        if self._first_s <= self._last_s:
            self._clocks.see_receiver(min(max(stamp_s, self._first_s), self._last_s), arrival_s)
            self._clocks.see_camera(stamp_s, arrival_s)
        self._first_s = math.inf
