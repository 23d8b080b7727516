"""What a report keeps of a drive: a few numbers for each frame, and a few pictures in all."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Context, Floats
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import FrameInfo
from driver_gaze_ros.core.gaze import Gaze, GazeCode, on_scene
from driver_gaze_ros.inference.predictor import Prediction
from driver_gaze_ros.monitor.state import MonitorState
from driver_gaze_ros.report.events import Event, EventLog
from driver_gaze_ros.report.manoeuvres import Manoeuvre, ManoeuvreLog, Stretch
from driver_gaze_ros.report.snapshots import RecentGaze, Snapshot, take_snapshot

GRID = 96, 54
MOMENTS = 6
BAND = 0.1, 0.9  # the quantiles of the prediction, from left to right, that are kept
LONGEST_GAP_S = 60.0  # a longer one is cut out, lest a clock that was set flatten the timeline
_CELL_EDGES = np.linspace(0, 1, GRID[0] + 1)

# NaN is unknown. Places in the frame are shares of its width and height. `weight_s` is the time
# that a frame stands for, which leaves out any gap after it.
_COLUMNS = (
    *("time_s", "weight_s", "attentiveness", "band_left", "band_right"),
    *("lat", "lon", "speed_mps", "on_road", "gaze_code", "gaze_x", "gaze_y"),
)
Rows = NDArray[np.void]
Step = tuple[Prediction, MonitorState]


@dataclass(frozen=True, eq=False)
class DriveLog:
    """`predicted` sums the densities (2, rows, columns): all, and those of frames with gaze."""

    rows: Rows
    first: FrameInfo
    events: list[Event]
    stretches: list[Stretch]
    junctions_s: list[float]
    predicted: dict[Manoeuvre, Floats]
    moments: list[tuple[float, Snapshot]]
    clock_jumps: int

    @cached_property
    def duration_s(self) -> float:
        return float(self.rows["time_s"][-1] + self.rows["weight_s"][-1])

    @cached_property
    def distance_m(self) -> float:
        return float(np.nansum(np.abs(self.rows["speed_mps"]) * self.rows["weight_s"]))

    @cached_property
    def top_speed_mps(self) -> float:
        return float(np.fmax.reduce(np.abs(self.rows["speed_mps"]), initial=0.0))

    def knows(self, column: str) -> bool:
        return bool(np.isfinite(self.rows[column]).any())

    def share(self, chosen: NDArray[np.bool_]) -> float:
        """Of the drive's time."""
        return float(np.average(chosen, weights=self.rows["weight_s"]))

    def row_at(self, time_s: float) -> np.void:
        return self.rows[max(0, int(self._times_s.searchsorted(time_s, "right")) - 1)]

    def manoeuvre_at(self, time_s: float) -> Manoeuvre:
        return self.stretches[self._stretch_at(time_s)].manoeuvre

    def rows_between(self, start_s: float, end_s: float) -> Rows:
        return self.rows[slice(*self._times_s.searchsorted((start_s, end_s)))]

    def rows_while(self, manoeuvre: Manoeuvre) -> Rows:
        chosen = np.array([stretch.manoeuvre is manoeuvre for stretch in self.stretches])
        return self.rows[chosen[self._stretch_at(self._times_s)]]

    def _stretch_at(self, time_s: float | Floats) -> np.ndarray:
        return self._starts_s.searchsorted(time_s, "right") - 1  # type: ignore[return-value]

    @cached_property
    def _times_s(self) -> Floats:
        return np.ascontiguousarray(self.rows["time_s"])

    @cached_property
    def _starts_s(self) -> Floats:
        return np.array([stretch.start_s for stretch in self.stretches])


def mean_of(rows: Rows, column: str) -> float | None:
    """Over the time for which it is known."""
    known = np.isfinite(rows[column])
    if not known.any():
        return None
    return float(np.average(rows[column][known], weights=rows["weight_s"][known]))


def log_drive(steps: Iterable[Step], count: int) -> DriveLog:
    """`count` is how many steps to expect, over which `MOMENTS` pictures are spread."""
    numbers, events, manoeuvres, recent = array("d"), EventLog(), ManoeuvreLog(), RecentGaze()
    wanted = {int((n + 0.5) * count / MOMENTS) for n in range(MOMENTS)}
    moments, clock, first = [], _Clock(), None
    for index, (view, verdict) in enumerate(steps):
        frame = view.frame
        first = first or FrameInfo(frame.stamp_s, frame.size)
        time_s, density = clock.read(frame.stamp_s), view.density
        recent.add(verdict.gaze)
        snapshot = partial(take_snapshot, frame, density, view.camera, recent)
        events.add(time_s, verdict.alarms, snapshot)
        if index in wanted:
            moments.append((time_s, snapshot()))

        small = cv2.resize(density, GRID, interpolation=cv2.INTER_AREA)
        small = small / small.sum()
        seen = verdict.gaze is not None and on_scene(verdict.gaze)
        manoeuvres.add(time_s, view.context, np.stack([small, small * seen]))
        band = np.interp(BAND, np.append(0, small.sum(axis=0).cumsum()), _CELL_EDGES)
        score = math.nan if verdict.attentiveness is None else verdict.attentiveness
        numbers.extend((time_s, 0, score, *band, *_place(view.context), *_eyes(verdict.gaze, view)))
    if first is None:
        raise InputError("The bag holds no readable frame. Check its image topic.")

    rows = np.frombuffer(numbers, [(name, float) for name in _COLUMNS])
    rows["weight_s"] = _weights_s(rows["time_s"])
    events.end_all()
    manoeuvres.end_stretch(time_s + rows["weight_s"][-1])
    passed = manoeuvres.stretches, manoeuvres.junctions_s, manoeuvres.sums
    return DriveLog(rows, first, events.events, *passed, moments, clock.jumps)


class _Clock:
    """Seconds since the first frame, which go on across a jump in the stamps."""

    def __init__(self) -> None:
        self.jumps, self._time_s, self._stamp_s = 0, 0.0, math.nan

    def read(self, stamp_s: float) -> float:
        step_s = stamp_s - self._stamp_s
        if step_s < -1 or step_s > LONGEST_GAP_S:
            self.jumps += 1
        elif step_s < 0:  # a frame that came a little out of order
            return self._time_s
        elif step_s > 0:
            self._time_s += step_s
        self._stamp_s = stamp_s
        return self._time_s


def _weights_s(times_s: Floats) -> Floats:
    steps_s = np.diff(times_s)
    usual_s = np.median(steps_s[steps_s > 0]) if steps_s.any() else 0.04
    steps_s[steps_s > max(1.0, 3 * usual_s)] = usual_s
    return np.append(steps_s, usual_s).clip(1e-6)


def _place(context: Context | None) -> tuple[float, ...]:
    if context is None:
        return (math.nan,) * 4
    return context.lat, context.lon, context.speed_mps, context.on_road


def _eyes(gaze: Gaze | None, view: Prediction) -> tuple[float, ...]:
    if gaze is None or not on_scene(gaze):
        return gaze.code if gaze else GazeCode.LOST, math.nan, math.nan
    width, height = view.camera.size
    return gaze.code, (gaze.u + 0.5) / width, (gaze.v + 0.5) / height
