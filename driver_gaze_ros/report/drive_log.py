"""What a report keeps of a drive: a few numbers for each frame, and a few images in all."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Context, Floats
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import FrameInfo
from driver_gaze_ros.core.gaze import SCALED_GAZE, Gaze, GazeCode, on_scene
from driver_gaze_ros.drives.playback import PlayedFrame
from driver_gaze_ros.inference.preprocessor import STUCK_STAMPS
from driver_gaze_ros.monitor.state import MonitorState
from driver_gaze_ros.report.events import (
    Event,
    EventLog,
    PeopleLog,
    PersonInPath,
    RecentGaze,
    Snapshot,
    take_snapshot,
)
from driver_gaze_ros.report.manoeuvres import Manoeuvre, ManoeuvreLog, Stretch
from driver_gaze_ros.streets.tracker import STUCK_FIX_STAMPS

GRID = 96, 54
MOMENTS = 6  # evenly spaced snapshots, shown if there are no events
BAND = 0.1, 0.9  # the quantiles of the prediction, from left to right, that are kept
_MAX_GAP_S = 60.0  # a longer one is cut out, or setting the clock would flatten the timeline
_CELL_EDGES = np.linspace(0, 1, GRID[0] + 1)

# NaN is unknown. Positions in the frame are fractions of its width and height. `weight_s` is the
# time that a frame stands for, which leaves out any gap after it. The position jumps between one
# `segment` and the next.
_GPS_COLUMNS = ["lat", "lon", "speed_mps", "on_road"]
_GAZE_COLUMNS = ["attentiveness", "gaze_code", "gaze_x", "gaze_y"]
_COLUMNS = ["time_s", "weight_s", "band_left", "band_right", "segment"]
_COLUMNS += _GPS_COLUMNS + _GAZE_COLUMNS
Rows = NDArray[np.void]


@dataclass(frozen=True, eq=False)
class DriveLog:
    """`rows` has one row for each frame. `density_sums` are (2, rows, columns): the sum of all
    predictions, and of those with gaze on the scene."""

    rows: Rows
    first_frame: FrameInfo
    events: list[Event]
    people: list[PersonInPath]
    stretches: list[Stretch]
    junctions_s: list[float]
    density_sums: dict[Manoeuvre, Floats]
    moments: list[tuple[float, Snapshot]]
    clock_jumps: int
    gps_outliers_s: float  # the time for which positions were discarded

    @cached_property
    def duration_s(self) -> float:
        return float(self.rows["time_s"][-1] + self.rows["weight_s"][-1])

    @cached_property
    def distance_m(self) -> float:
        return float(np.nansum(np.abs(self.rows["speed_mps"]) * self.rows["weight_s"]))

    @cached_property
    def top_speed_mps(self) -> float:
        return float(np.fmax.reduce(np.abs(self.rows["speed_mps"]), initial=0.0))

    def has(self, column: str) -> bool:
        return bool(np.isfinite(self.rows[column]).any())

    def known_fraction(self, column: str) -> float:
        return self.time_fraction(np.isfinite(self.rows[column]))

    def time_fraction(self, mask: NDArray[np.bool_]) -> float:
        return float(np.average(mask, weights=self.rows["weight_s"]))

    def row_at(self, time_s: float) -> np.void:
        return self.rows[max(0, int(self._times_s.searchsorted(time_s, "right")) - 1)]

    def manoeuvre_at(self, time_s: float) -> Manoeuvre:
        return self.stretches[self._stretch_at(time_s)].manoeuvre

    def rows_between(self, start_s: float, end_s: float) -> Rows:
        first, end = self._times_s.searchsorted((start_s, end_s))
        return self.rows[first:end]

    def rows_during(self, manoeuvre: Manoeuvre) -> Rows:
        matches = np.array([stretch.manoeuvre is manoeuvre for stretch in self.stretches])
        return self.rows[matches[self._stretch_at(self._times_s)]]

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


def log_drive(frames: Iterable[PlayedFrame], frame_count: int) -> DriveLog:
    """`frame_count` is how many frames to expect, over which the moments are spread."""
    recorder = _Recorder(frame_count)
    for frame in frames:
        recorder.add(frame)
    return recorder.finish()


class _Recorder:
    """A frame that the model skipped is logged with the last prediction, as it is monitored."""

    def __init__(self, frame_count: int) -> None:
        self._numbers = array("d")
        self._clock = _Clock()
        self._events, self._manoeuvres = EventLog(), ManoeuvreLog()
        self._people, self._recent_gaze = PeopleLog(), RecentGaze()
        self._fault_counts: Counter[str] = Counter()
        self._first_frame: FrameInfo | None = None
        self._moment_indices = [int((n + 0.5) * frame_count / MOMENTS) for n in range(MOMENTS)]
        self._moments: list[tuple[float, Snapshot]] = []

    def add(self, played: PlayedFrame) -> None:
        state, frame = played.state, played.state.frame
        monitor = played.monitor or MonitorState(frame.stamp_s)
        if self._first_frame is None:
            self._first_frame = FrameInfo(frame.stamp_s, frame.size)
        if played.prediction:
            self._set_density(played.prediction.density)
        time_s = self._clock.read(frame.stamp_s, by_arrival=STUCK_STAMPS in state.faults)
        faults = (played.prediction or state).faults + monitor.faults
        self._fault_counts.update(fault.name for fault in faults)

        self._recent_gaze.add(monitor.gaze)
        snapshot = partial(take_snapshot, frame, self._density, state.camera, self._recent_gaze)
        self._events.add(time_s, monitor.alarms, snapshot)
        self._people.add(time_s, monitor.road_users, snapshot if played.prediction else None)
        if self._moment_indices and played.index >= self._moment_indices[0]:
            self._moment_indices = [index for index in self._moment_indices if index > played.index]
            self._moments.append((time_s, snapshot()))

        has_gaze = monitor.gaze is not None and on_scene(monitor.gaze)
        densities = np.stack([self._small_density, self._small_density * has_gaze])
        self._manoeuvres.add(time_s, state.context, densities)
        attentiveness = math.nan if monitor.attentiveness is None else monitor.attentiveness
        self._numbers.extend((time_s, 0, *self._band, self._manoeuvres.segment_index))
        self._numbers.extend(_gps_cells(state.context))
        self._numbers.extend((attentiveness, *_gaze_cells(monitor.gaze, state.camera.size)))

    def finish(self) -> DriveLog:
        if self._first_frame is None:
            raise InputError("The bag holds no readable frame. Check its image topic.")
        rows = np.frombuffer(self._numbers, [(name, float) for name in _COLUMNS])
        rows["weight_s"] = _weights_s(rows["time_s"])
        end_s = rows["time_s"][-1] + rows["weight_s"][-1]

        stuck_fixes = STUCK_FIX_STAMPS.name in self._fault_counts
        manoeuvres, outliers = self._manoeuvres.finish(end_s, stuck_fixes)
        is_outlier = np.isin(rows["segment"], outliers) & np.isfinite(rows["lat"])
        for column in _GPS_COLUMNS:
            rows[column][is_outlier] = math.nan

        # The monitor needs some gaze to notice wrong units. What it made of that gaze is void too.
        events = self._events.finish()
        if self._fault_counts[SCALED_GAZE.name] > np.isfinite(rows["attentiveness"]).sum():
            events = []
            for column in _GAZE_COLUMNS:
                rows[column] = math.nan
        return DriveLog(
            rows=rows,
            first_frame=self._first_frame,
            events=events,
            people=self._people.finish(),
            stretches=manoeuvres.stretches,
            junctions_s=manoeuvres.junctions_s,
            density_sums=manoeuvres.sums,
            moments=self._moments,
            clock_jumps=self._clock.jumps,
            gps_outliers_s=0.0 if stuck_fixes else float(rows["weight_s"][is_outlier].sum()),
        )

    def _set_density(self, density: Floats) -> None:
        small = cv2.resize(density, GRID, interpolation=cv2.INTER_AREA)
        self._density, self._small_density = density, small / small.sum()
        left_to_right = np.append(0, self._small_density.sum(axis=0).cumsum())
        self._band = np.interp(BAND, left_to_right, _CELL_EDGES)


class _Clock:
    """Seconds since the first frame, which run on across a jump in the stamps."""

    def __init__(self) -> None:
        self.jumps = 0
        self._time_s, self._stamp_s = 0.0, math.nan
        self._by_arrival = False

    def read(self, stamp_s: float, by_arrival: bool) -> float:
        """`by_arrival` says that the stamp is the recorder's time, and not the camera's."""
        step_s = stamp_s - self._stamp_s
        if by_arrival != self._by_arrival:
            self._by_arrival = by_arrival  # the step between two clocks means nothing
        elif step_s < -1 or step_s > _MAX_GAP_S:
            self.jumps += 1
        elif step_s < 0:  # wait for the stamps to catch up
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


def _gps_cells(context: Context | None) -> tuple[float, ...]:
    if context is None:
        return (math.nan,) * len(_GPS_COLUMNS)
    return context.lat, context.lon, context.speed_mps, context.on_road


def _gaze_cells(gaze: Gaze | None, size: tuple[int, int]) -> tuple[float, ...]:
    if gaze is None:
        return GazeCode.LOST, math.nan, math.nan
    if not on_scene(gaze):
        return gaze.code, math.nan, math.nan
    return gaze.code, (gaze.u + 0.5) / size[0], (gaze.v + 0.5) / size[1]
