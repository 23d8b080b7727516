"""The entry point of this package: fixes and velocities in, the context at any stamp out."""

import cmath
import math
from bisect import bisect_left, bisect_right
from collections import deque
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from driver_gaze_ros.core.context import Context, Fix, PatchStyle, Signal, Velocity
from driver_gaze_ros.core.errors import Fault
from driver_gaze_ros.core.timing import STUCK_AFTER, StampOrder, Step
from driver_gaze_ros.streets.estimate import (
    STALE_S,
    Estimate,
    Estimator,
    pose_at,
    position_at,
)
from driver_gaze_ros.streets.geometry import Points, wrap_rad
from driver_gaze_ros.streets.gnss import TOP_SPEED_MPS, CheckedFix, FixChecker, is_usable
from driver_gaze_ros.streets.patches import PatchPainter
from driver_gaze_ros.streets.road_map import RoadMap

HISTORY = 2048  # measurements, and so how far back `context` can look
MAX_DISORDER_S = 2.5  # a fix that steps farther back than this begins a new drive
ERRATIC_STEPS = 3  # so many steps back within ERRATIC_SPAN_S are more than late messages
ERRATIC_SPAN_S = 10.0
SCOUT_STYLE = PatchStyle()

NO_POSITION = Fault("no_position", "The latest fix has no usable position and is ignored.")
STUCK_FIX_STAMPS = Fault(
    "stuck_fix_stamps",
    "The fixes are ignored: their stamps do not advance. Check the GNSS receiver's driver.",
)
ERRATIC_FIX_STAMPS = Fault(
    "erratic_fix_stamps",
    "The stamps of the fixes keep stepping back, so position and speed may be wrong. Check the "
    "GNSS receiver's driver, and that the topic has one publisher.",
)
IMPOSSIBLE_SPEED = Fault(
    "impossible_speed",
    "The fixes are ignored: they move faster than a road vehicle can. Either the GNSS receiver "
    "has no lock yet, or the times are in the wrong unit.",
)
FROZEN_POSITION = Fault(
    "frozen_position",
    "The position stopped changing faster than a vehicle can brake, and the speed reads 0. The "
    "GNSS receiver may have lost its lock.",
)
VELOCITY_STAMPS = Fault(
    "velocity_stamps",
    "The velocity is ignored: its stamps are seconds away from those of the fixes.",
)
OFF_MAP = Fault("off_map", "The position is outside the map. Get one with 'driver-gaze map fetch'.")
OFF_ROAD = Fault("off_road", "The position is not on any road of the map.")
POSITION_JUMP = Fault("position_jump", "The position jumped, and the latest fix is ignored.")
VELOCITY_MISMATCH = Fault(
    "velocity_mismatch",
    "The velocity contradicts the fixes and is ignored. It must be east-north-up, in m/s.",
)
DEAD_RECKONING = Fault(
    "dead_reckoning", "There are no new fixes, so the position comes from dead reckoning."
)


class _Entry(NamedTuple):
    measurement: CheckedFix | Velocity
    estimate: Estimate | None


_stamp_s = attrgetter("measurement.stamp_s")


class Tracker:
    """Follows one vehicle.

    Measurements are kept in the order of their stamps, each with the estimate that it led to. So
    the context at a stamp depends neither on later measurements, nor on how the fixes and the
    velocities interleaved on arrival, nor on what has been asked before.
    """

    def __init__(self, road_map: RoadMap | None, style: PatchStyle = SCOUT_STYLE) -> None:
        self._road_map, self._style = road_map, style
        self._estimator = Estimator(road_map)
        self._painter = PatchPainter(road_map, style)
        self._fix_order = StampOrder(MAX_DISORDER_S)
        self._fixes_behind = 0  # in a row
        self._last_fix_s = -math.inf
        self._steps_back_s: deque[float] = deque(maxlen=ERRATIC_STEPS)  # when each happened
        self._fix_unusable = self._velocity_out_of_step = False
        self._start_drive()

    def _start_drive(self) -> None:
        self._history: list[_Entry] = []
        self._checker = FixChecker()
        self._last_velocity_s = -math.inf
        self._steps_back_s.clear()

    def add_fix(self, fix: Fix) -> bool:
        """False if it is dropped: it has no usable position, or its stamp is repeated or late."""
        self._fix_unusable = not is_usable(fix)
        if self._fix_unusable:
            return False
        step = self._fix_order.step(fix.stamp_s)
        if step is Step.LATE and fix.stamp_s < self._last_fix_s:
            self._steps_back_s.append(fix.stamp_s)
        self._last_fix_s = fix.stamp_s
        self._fixes_behind = self._fixes_behind + 1 if step is Step.LATE else 0
        if step is Step.LATE:
            return False
        if step is Step.RESTART:
            self._start_drive()
        self._insert(self._checker.add(fix))
        return True

    def add_signal(self, velocity: Signal) -> None:
        if not isinstance(velocity, Velocity):
            return
        speed_mps = math.hypot(velocity.east_mps, velocity.north_mps)
        if not (self._history and speed_mps < TOP_SPEED_MPS):
            return
        lead_s = velocity.stamp_s - _stamp_s(self._history[-1])
        self._velocity_out_of_step = not -MAX_DISORDER_S <= lead_s <= STALE_S
        if not self._velocity_out_of_step and velocity.stamp_s > self._last_velocity_s:
            self._last_velocity_s = velocity.stamp_s
            self._insert(velocity)

    def context(self, stamp_s: float, *, patches: bool = False) -> Context | None:
        """None before the first fix, and while the measurements are too old or impossible."""
        estimate = self._estimate_at(stamp_s)
        if estimate is None:
            return None
        pose = pose_at(estimate, stamp_s)
        lat, lon = estimate.projection.to_degrees(pose.position.real, pose.position.imag)
        patch = route_patch = None
        if patches:
            patch = self._painter.roads(pose.position, pose.yaw_rad)
            route_patch = self._painter.dots(
                self._recent_positions(stamp_s), pose.position, pose.yaw_rad
            )
        return Context(
            stamp_s=stamp_s,
            lat=lat,
            lon=lon,
            east_m=pose.position.real,
            north_m=pose.position.imag,
            yaw_rad=wrap_rad(pose.yaw_rad - cmath.phase(estimate.true_east)),
            speed_mps=pose.speed_mps / abs(estimate.true_east),
            yaw_rate_radps=pose.yaw_rate_radps,
            road_ahead=pose.road_ahead(),
            junctions=pose.junctions(),
            patch=patch,
            route_patch=route_patch,
        )

    def faults(self) -> list[Fault]:
        """What is wrong as of the latest measurement."""
        erratic = self._stamps_are_erratic()
        latest = self._history[-1].estimate if self._history else None
        present = {
            NO_POSITION: self._fix_unusable,
            ERRATIC_FIX_STAMPS: erratic,
            STUCK_FIX_STAMPS: self._fixes_behind >= STUCK_AFTER and not erratic,
            IMPOSSIBLE_SPEED: bool(self._history) and latest is None,
            VELOCITY_STAMPS: self._velocity_out_of_step,
        }
        if latest is not None:
            off_road = latest.placement is not None and latest.placement.route is None
            covered = self._road_map is not None and self._road_map.covers(
                latest.position.real, latest.position.imag
            )
            present |= {
                OFF_MAP: off_road and not covered,
                OFF_ROAD: off_road and covered,
                POSITION_JUMP: latest.jumped,
                FROZEN_POSITION: latest.frozen,
                VELOCITY_MISMATCH: latest.velocity_check.contradicts(self._fix_order.newest_s),
                DEAD_RECKONING: (
                    latest.motion.stamp_s - latest.fix_stamp_s > STALE_S
                    and latest.is_fresh(_stamp_s(self._history[-1]))
                ),
            }
        return [fault for fault, is_present in present.items() if is_present]

    def _stamps_are_erratic(self) -> bool:
        """Long steps back restart the stream, and `StampOrder` counts those. Short ones do not."""
        since_s = self._fix_order.newest_s - ERRATIC_SPAN_S
        recent_steps = sum(stamp_s > since_s for stamp_s in self._steps_back_s)
        return self._fix_order.erratic or recent_steps == ERRATIC_STEPS

    def _insert(self, measurement: CheckedFix | Velocity) -> None:
        """Insert by stamp, a velocity before a fix, and recompute the estimates that follow."""
        bisect = bisect_right if isinstance(measurement, CheckedFix) else bisect_left
        index = bisect(self._history, measurement.stamp_s, key=_stamp_s)
        pending = [measurement, *(entry.measurement for entry in self._history[index:])]
        del self._history[index:]
        estimate = self._history[-1].estimate if self._history else None
        for item in pending:
            if isinstance(item, CheckedFix):
                estimate = self._estimator.with_fix(estimate, item)
            elif estimate is not None:
                estimate = self._estimator.with_velocity(estimate, item)
            self._history.append(_Entry(item, estimate))
        del self._history[:-HISTORY]

    def _estimate_at(self, stamp_s: float) -> Estimate | None:
        count = bisect_right(self._history, stamp_s, key=_stamp_s)
        estimate = self._history[count - 1].estimate if count else None
        return estimate if estimate is not None and estimate.is_fresh(stamp_s) else None

    def _recent_positions(self, stamp_s: float) -> Points:
        """The positions at the stamps of a clip that ends now, each as it was known then."""
        positions = []
        for back in range(self._style.route_dots):
            then_s = stamp_s - back / self._style.route_rate_hz
            if estimate := self._estimate_at(then_s):
                positions.append(position_at(estimate, then_s))
        return np.array(positions, complex)
