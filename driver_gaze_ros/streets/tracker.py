"""The one door to this package: fixes and velocities go in, the context at any stamp comes out."""

import cmath
import math
from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from driver_gaze_ros.core.context import Context, Fix, PatchStyle, Velocity
from driver_gaze_ros.core.faults import Fault
from driver_gaze_ros.core.timing import STUCK_AFTER, StampOrder, Step
from driver_gaze_ros.streets.estimate import STALE_S, Estimate, Estimator, pose_at, position_at
from driver_gaze_ros.streets.geometry import Points, wrap_rad
from driver_gaze_ros.streets.gnss import TOP_SPEED_MPS
from driver_gaze_ros.streets.patches import PatchPainter
from driver_gaze_ros.streets.projection import Projection
from driver_gaze_ros.streets.road_map import RoadMap

HISTORY = 2048  # measurements, and so how far back `context` can look
MAX_DISORDER_S = 2.5  # a fix that steps farther back than this begins a new drive
SCOUT_STYLE = PatchStyle()

NO_POSITION = Fault("no_position", "The latest fix has no usable position and is ignored.")
STUCK_FIX_STAMPS = Fault(
    "stuck_fix_stamps",
    "The fixes are ignored: their stamps do not advance. Check the receiver's driver.",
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
    "dead_reckoning", "There are no fixes, so the position is reckoned from the velocity."
)


class _Entry(NamedTuple):
    measurement: Fix | Velocity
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
        self._projection = road_map.projection if road_map else Projection(0.0, 0.0)
        self._history: list[_Entry] = []
        self._fix_order = StampOrder(MAX_DISORDER_S)
        self._fixes_behind = 0  # in a row
        self._last_velocity_s = -math.inf
        self._fix_unusable = self._velocity_out_of_step = False

    def add_fix(self, fix: Fix) -> bool:
        """False if it is dropped: without a usable position, repeated or late."""
        self._fix_unusable = not is_usable(fix)
        if self._fix_unusable:
            return False
        step = self._fix_order.step(fix.stamp_s)
        self._fixes_behind = self._fixes_behind + 1 if step is Step.BEHIND else 0
        if step is Step.BEHIND:
            return False
        if step is Step.AFRESH:
            self._history.clear()
            self._last_velocity_s = -math.inf
            if self._road_map is None:
                self._projection = Projection(fix.lat, fix.lon)
        self._insert(fix)
        return True

    def add_velocity(self, velocity: Velocity) -> None:
        speed_mps = math.hypot(velocity.east_mps, velocity.north_mps)
        if not (self._history and speed_mps < TOP_SPEED_MPS):
            return
        lead_s = velocity.stamp_s - _stamp_s(self._history[-1])
        self._velocity_out_of_step = not -MAX_DISORDER_S <= lead_s <= STALE_S
        if not self._velocity_out_of_step and velocity.stamp_s > self._last_velocity_s:
            self._last_velocity_s = velocity.stamp_s
            self._insert(velocity)

    def context(self, stamp_s: float, *, patches: bool = False) -> Context | None:
        """None before the first fix, and when the latest measurements are too old to go on."""
        estimate = self._estimate_at(stamp_s)
        if estimate is None:
            return None
        pose = pose_at(estimate, stamp_s)
        lat, lon = self._projection.to_degrees(pose.position.real, pose.position.imag)
        patch = route_patch = None
        if patches:
            patch = self._painter.roads(pose.position, pose.yaw_rad)
            route_patch = self._painter.dots(self._trace(stamp_s), pose.position, pose.yaw_rad)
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
        present = {
            NO_POSITION: self._fix_unusable,
            STUCK_FIX_STAMPS: self._fixes_behind >= STUCK_AFTER,
            VELOCITY_STAMPS: self._velocity_out_of_step,
        }
        if self._history and (latest := self._history[-1].estimate):
            off_road = latest.placement is not None and latest.placement.route is None
            covered = self._road_map and self._road_map.covers(
                latest.position.real, latest.position.imag
            )
            present |= {
                OFF_MAP: off_road and not covered,
                OFF_ROAD: off_road and bool(covered),
                POSITION_JUMP: latest.jumped,
                VELOCITY_MISMATCH: latest.velocity_check.contradicts(self._fix_order.newest_s),
                DEAD_RECKONING: (
                    latest.motion.stamp_s - latest.fix_stamp_s > STALE_S
                    and latest.is_fresh(_stamp_s(self._history[-1]))
                ),
            }
        return [fault for fault, is_present in present.items() if is_present]

    def _insert(self, measurement: Fix | Velocity) -> None:
        """File a measurement by its stamp, a velocity before a fix, and redo any that follow."""
        bisect = bisect_right if isinstance(measurement, Fix) else bisect_left
        place = bisect(self._history, measurement.stamp_s, key=_stamp_s)
        pending = [measurement, *(entry.measurement for entry in self._history[place:])]
        del self._history[place:]
        estimate = self._history[-1].estimate if self._history else None
        for item in pending:
            if isinstance(item, Fix):
                estimate = self._estimator.with_fix(estimate, item, self._projection)
            elif estimate is not None:
                estimate = self._estimator.with_velocity(estimate, item)
            self._history.append(_Entry(item, estimate))
        del self._history[:-HISTORY]

    def _estimate_at(self, stamp_s: float) -> Estimate | None:
        known = bisect_right(self._history, stamp_s, key=_stamp_s)
        estimate = self._history[known - 1].estimate if known else None
        return estimate if estimate is not None and estimate.is_fresh(stamp_s) else None

    def _trace(self, stamp_s: float) -> Points:
        """The positions at the stamps of a clip that ends now, each as it was known then."""
        stamps_s = (stamp_s - n / self._style.route_rate_hz for n in range(self._style.route_dots))
        known = ((self._estimate_at(then_s), then_s) for then_s in stamps_s)
        return np.array([position_at(e, then_s) for e, then_s in known if e], complex)


def is_usable(fix: Fix) -> bool:
    return fix.has_position and math.isfinite(fix.stamp_s)
