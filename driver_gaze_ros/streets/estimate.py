"""The vehicle's state after each measurement, and its pose at any moment from then on.

Estimates are immutable: each measurement turns one into the next.
"""

import cmath
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from driver_gaze_ros.core.context import (
    JUNCTION_FIELDS,
    ROAD_AHEAD_LENGTH_M,
    ROAD_AHEAD_STEP_M,
    Fix,
    Floats,
    Velocity,
)
from driver_gaze_ros.streets.geometry import Projection, as_xy, turn_rad, wrap_rad
from driver_gaze_ros.streets.gnss import (
    CONFIRM_S,
    DRIVING_MPS,
    JUMP_M,
    MAX_PERIOD_S,
    TOP_SPEED_MPS,
    CheckedFix,
    Jitter,
    VelocityCheck,
)
from driver_gaze_ros.streets.graph import RoadGraph, Route, plan_route
from driver_gaze_ros.streets.matcher import TANGENT_M, Belief, match
from driver_gaze_ros.streets.motion import (
    ACCELERATION_MPS2,
    POSITION,
    VELOCITY,
    VELOCITY_SIGMA_MPS,
    Heading,
    Motion,
)
from driver_gaze_ros.streets.road_map import RoadMap

STALE_S = 4.0
MAX_RECKONING_S = 180.0  # on velocity alone
MISSED_FIX_S = 1.5
POOR_FIX_M = 15.0  # a stated deviation beyond this is no longer the usual slow drift
HOP_M = 0.3  # a hop is a small jump: this far beyond HOP_SIGMAS deviations of the prediction
HOP_SIGMAS = 4
JUMP_SIGMAS = 5
JUMP_PATIENCE_S = 3.0  # fixes that stay away this long are right after all
MAX_FILTER_SPEED_MPS = TOP_SPEED_MPS + JUMP_M / CONFIRM_S  # the most that FixChecker lets pass
CREDIBLE_M = 3.0  # lately driven with the velocity and the fixes in agreement
FROZEN_MPS = 10.0  # no vehicle stops from this speed between two fixes
MAX_PLANE_RADIUS_M = 100_000.0  # without a map, a longer jump moves the origin
OFF_AXIS_RAD = 1.0  # a vehicle at this angle to its road is not driving along it
MATCH_STEP_M = 2.0
MATCH_STEP_S = 0.45
MATCH_AT_REST_S = 5.0

ROAD_SIGMA_RAD = 0.1  # of a vehicle's heading about its road's
SMOOTHING_M = 12.0  # cars round off the corners that maps draw
_AHEAD_M = np.arange(0.0, ROAD_AHEAD_LENGTH_M + 1, ROAD_AHEAD_STEP_M)


class Placement(NamedTuple):
    """The matcher's latest result. `route` is None off the roads."""

    belief: Belief
    provisional: bool  # made from one position, so its direction is a guess
    route: Route | None = None
    along_m: float = 0.0

    def is_outdated(self, stamp_s: float, position: complex) -> bool:
        moved = abs(position - self.belief.position) >= MATCH_STEP_M
        return stamp_s - self.belief.stamp_s >= (MATCH_STEP_S if moved else MATCH_AT_REST_S)


class Estimate(NamedTuple):
    motion: Motion
    heading: Heading
    jitter: Jitter
    velocity_check: VelocityCheck
    projection: Projection
    true_east: complex  # see Projection.true_east
    started_s: float  # when the filter last restarted
    fix_stamp_s: float  # of the last fix that was accepted, or of a copy of it
    placement: Placement | None = None
    hop: complex = 0j  # by which the last fix stepped aside
    jumped: bool = False  # the last fix was rejected
    overruled: bool = False  # the last fix was a repeat, and the velocity showed it to be stale
    frozen: bool = False  # the position stopped changing at speed

    @property
    def position(self) -> complex:
        return self.motion.mean.position if self.heading.rest is None else self.heading.rest

    def is_fresh(self, stamp_s: float) -> bool:
        return (
            stamp_s - max(self.motion.stamp_s, self.fix_stamp_s) <= STALE_S
            and stamp_s - self.fix_stamp_s <= MAX_RECKONING_S
        )

    def is_established(self) -> bool:
        """Whether it has followed a moving vehicle for long enough to outweigh a wild fix."""
        return self.heading.known and self.fix_stamp_s - self.started_s >= CONFIRM_S

    def velocity_overrules_repeat(self, stamp_s: float) -> bool:
        """Whether the velocity topic shows that a repeated position is stale, as in a tunnel."""
        check = self.velocity_check
        # Until the fixes have agreed with it while driving, it is believed only briefly.
        credible = check.driven_m > CREDIBLE_M or stamp_s - self.started_s < MAX_PERIOD_S
        driving = abs(check.velocity) > DRIVING_MPS
        return check.is_in_use(stamp_s) and credible and (driving or self.overruled)


class Estimator:
    """Turns an estimate and a measurement into the next estimate."""

    def __init__(self, road_map: RoadMap | None) -> None:
        self._road_map = road_map
        self._graph = RoadGraph(road_map) if road_map else None
        self._route = lru_cache(64)(plan_route)
        self._cached_true_east = lru_cache(4)(Projection.true_east)

    def with_fix(self, old: Estimate | None, checked: CheckedFix) -> Estimate | None:
        """None while the fixes are not those of a road vehicle."""
        fix, timing = checked.fix, checked.timing
        if timing.measured_s is None:
            if old is None or old.jumped or old.overruled:
                return old
            return old._replace(fix_stamp_s=fix.stamp_s)
        if not checked.plausible and not (old and old.is_established()):
            return None
        if old is None or (timing.restart and checked.plausible):
            return self._restart(old, fix, timing.measured_s)

        if timing.unchanged:
            if old.velocity_overrules_repeat(fix.stamp_s):
                return old._replace(overruled=True)
            if abs(old.motion.mean.velocity) > FROZEN_MPS and not old.jumped:
                return self._freeze(old, fix, timing.measured_s)

        new = self._correct(old, checked, timing.measured_s)
        too_fast = abs(new.motion.mean.velocity / new.true_east) > MAX_FILTER_SPEED_MPS
        return None if too_fast else new

    def _correct(self, old: Estimate, checked: CheckedFix, measured_s: float) -> Estimate:
        """One step of the Kalman filter, unless the fix is an outlier."""
        fix = checked.fix
        position = complex(*old.projection.to_metres(fix.lat, fix.lon))
        least_sigma_m = fix.sigma_m if fix.sigma_m and fix.sigma_m > POOR_FIX_M else 0.0
        least_sigma_m = max(least_sigma_m, checked.timing.sigma_s * abs(old.motion.mean.velocity))
        sigma_m = max(old.jitter.sigma_m, least_sigma_m)
        check = old.velocity_check.add_fix(measured_s, position, sigma_m)
        motion = old.motion
        if old.velocity_check.trusted and not check.trusted:
            # The velocity has misled the filter, so start again from the fix before this one.
            motion = Motion.start(*old.jitter.recent[-1], sigma_m)
        # Velocities may already have carried the filter past the time of a late position.
        motion = motion.predict(max(measured_s, motion.stamp_s))
        position_now = position + motion.mean.velocity * (motion.stamp_s - measured_s)

        innovation = position_now - motion.mean.position
        spread_m = math.hypot(motion.sigma(POSITION), sigma_m)
        if abs(innovation) > JUMP_M + JUMP_SIGMAS * spread_m:
            waited = old.jumped and fix.stamp_s - old.fix_stamp_s >= JUMP_PATIENCE_S
            if waited and checked.plausible:
                return self._restart(old._replace(velocity_check=check), fix, measured_s)
            return old._replace(velocity_check=check, jumped=True)

        # A hop that no car could make is a GNSS error, and so is the hop back: it moves the
        # position and says nothing of the velocity. Any other second hop is a real manoeuvre.
        hop = 0j
        too_far = _beyond_braking_m(innovation, old.heading) > HOP_M + HOP_SIGMAS * spread_m
        if too_far and (not old.hop or abs(innovation + old.hop) < abs(old.hop) / 2):
            hop = innovation
            motion = motion._replace(mean=motion.mean._replace(position=position_now))
        jitter = old.jitter.add(measured_s, position)
        motion = motion.correct(POSITION, position_now, max(jitter.sigma_m, least_sigma_m))
        new = Estimate(
            motion=motion,
            heading=old.heading.follow(motion, jitter.sigma_m),
            jitter=jitter,
            velocity_check=check,
            projection=old.projection,
            true_east=self._true_east(old.projection, fix),
            started_s=old.started_s,
            fix_stamp_s=fix.stamp_s,
            placement=old.placement,
            hop=hop,
            frozen=old.frozen and checked.timing.unchanged,
        )
        return self._place(new)

    def with_velocity(self, old: Estimate, measured: Velocity) -> Estimate:
        stamp_s = measured.stamp_s
        velocity = complex(measured.east_mps, measured.north_mps) * old.true_east
        new = old._replace(velocity_check=old.velocity_check.add_velocity(stamp_s, velocity))
        if not (new.velocity_check.trusted and old.is_fresh(stamp_s)):
            return new
        motion = old.motion.predict(stamp_s).correct(VELOCITY, velocity, VELOCITY_SIGMA_MPS)
        new = new._replace(motion=motion, heading=old.heading.follow(motion, old.jitter.sigma_m))
        # Matching is left to the fixes for as long as they come.
        overdue = stamp_s - old.fix_stamp_s > MISSED_FIX_S
        return self._place(new) if overdue or (new.placement and new.placement.provisional) else new

    def _restart(self, old: Estimate | None, fix: Fix, measured_s: float) -> Estimate:
        """Start at a fix, keeping only the yaw and what was learned of the sensors."""
        projection = self._projection(old, fix)
        position = complex(*projection.to_metres(fix.lat, fix.lon))
        jitter = old.jitter if old else Jitter()
        check = old.velocity_check._replace(last_fix=None) if old else VelocityCheck()
        new = Estimate(
            motion=Motion.start(measured_s, position, jitter.sigma_m),
            heading=Heading(measured_s, old.heading.yaw_rad if old else 0.0),
            jitter=jitter._replace(recent=((measured_s, position),)),
            velocity_check=check,
            projection=projection,
            true_east=self._true_east(projection, fix),
            started_s=measured_s,
            fix_stamp_s=fix.stamp_s,
        )
        return self._place(new)

    def _freeze(self, old: Estimate, fix: Fix, measured_s: float) -> Estimate:
        """Stand at a position that stopped changing at speed. The filter alone would overshoot."""
        new = self._restart(old, fix, measured_s)
        heading = new.heading._replace(known=old.heading.known, rest=new.position)
        return self._place(new._replace(heading=heading, placement=None, frozen=True))

    def _true_east(self, projection: Projection, fix: Fix) -> complex:
        """It turns so slowly that one value serves a hundredth of a degree, about a kilometre."""
        lat, lon = math.trunc(100 * fix.lat) / 100, math.trunc(100 * fix.lon) / 100
        return self._cached_true_east(projection, lat, lon)

    def _projection(self, old: Estimate | None, fix: Fix) -> Projection:
        if self._road_map:
            return self._road_map.projection
        if old and math.hypot(*old.projection.to_metres(fix.lat, fix.lon)) < MAX_PLANE_RADIUS_M:
            return old.projection
        return Projection(fix.lat, fix.lon)

    def _place(self, estimate: Estimate) -> Estimate:
        """Match, once the vehicle has moved or waited enough to give new evidence."""
        if self._graph is None:
            return estimate
        placement, heading = estimate.placement, estimate.heading
        stamp_s, position = estimate.motion.stamp_s, estimate.position
        facing = heading.facing(estimate.motion)
        if placement and placement.provisional and abs(facing) > 0.9:
            placement = None
        if placement is None or placement.is_outdated(stamp_s, position):
            before = placement.belief if placement else None
            belief = match(self._graph, before, position, estimate.motion, heading)
            placement = Placement(belief, provisional=before is None and not facing)
            if best := belief.best:
                route = self._route(self._graph, best.edges)
                placement = placement._replace(route=route, along_m=route.start_m + best.along_m)
        return estimate._replace(placement=placement, heading=_aligned_at_rest(heading, placement))


def _beyond_braking_m(innovation: complex, heading: Heading) -> float:
    """The size of an innovation, of which falling short counts half: cars brake harder than they
    turn or speed up."""
    local = innovation * cmath.rect(1.0, -heading.yaw_rad)
    return math.hypot(max(local.real, -local.real / 2), local.imag)


def _aligned_at_rest(heading: Heading, placement: Placement) -> Heading:
    """However the fixes wander during a long wait, the road keeps the heading true."""
    if placement.route is None or heading.rest is None or not heading.known:
        return heading
    road = placement.route.line.chord(placement.along_m - TANGENT_M, placement.along_m + TANGENT_M)
    off_axis = abs(wrap_rad(cmath.phase(road) - heading.yaw_rad)) > OFF_AXIS_RAD
    return heading if off_axis else heading._replace(yaw_rad=cmath.phase(road))


class Pose(NamedTuple):
    position: complex
    yaw_rad: float
    speed_mps: float  # negative in reverse
    yaw_rate_radps: float
    route: Route | None = None
    along_m: float = 0.0

    def road_ahead(self) -> Floats:
        """(N, 2), as in `Context`."""
        if self.route is None:
            return np.empty((0, 2))
        along_m = self.along_m + _AHEAD_M
        return self._in_vehicle_frame(self.route, along_m[along_m <= self.route.line.length_m])

    def junctions(self) -> Floats:
        """(M, 5), as in `Context`."""
        if self.route is None:
            return np.empty((0, len(JUNCTION_FIELDS)))
        span_m = self.along_m, self.along_m + ROAD_AHEAD_LENGTH_M
        first, end = self.route.junctions[:, 0].searchsorted(span_m)
        ahead = self.route.junctions[first:end]
        return np.hstack(
            (self._in_vehicle_frame(self.route, ahead[:, 0]), ahead - (self.along_m, 0, 0))
        )

    def _in_vehicle_frame(self, route: Route, along_m: Floats) -> Floats:
        return as_xy((route.line.at(along_m) - self.position) * cmath.rect(1, -self.yaw_rad))


def pose_at(estimate: Estimate, stamp_s: float) -> Pose:
    """The estimate, carried forward along the matched road."""
    filtered = _filter_pose(estimate, stamp_s)
    placement, heading = estimate.placement, estimate.heading
    if placement is None or placement.route is None:
        return filtered
    along_m = _along_m(placement, placement.route, filtered)
    span_m = along_m - SMOOTHING_M, along_m, along_m + SMOOTHING_M
    behind, here, ahead = placement.route.line.at(span_m).tolist()
    disagreement_rad = wrap_rad(cmath.phase(ahead - behind) - filtered.yaw_rad)
    road_rate_radps = filtered.speed_mps * turn_rad(here - behind, ahead - here) / SMOOTHING_M

    # Weigh the filter's direction against the road's. The slower the vehicle and the older the
    # last measurement, the more the road counts; a road that points elsewhere counts for little.
    elapsed_s = stamp_s - estimate.motion.stamp_s
    sigma_mps = estimate.motion.sigma(VELOCITY) + ACCELERATION_MPS2 * elapsed_s / 2
    road_sigma_mps = filtered.speed_mps * math.hypot(ROAD_SIGMA_RAD, disagreement_rad)
    share = sigma_mps**2 / (sigma_mps**2 + road_sigma_mps**2)
    if heading.known:  # it may well stand at an angle, halfway through a turn
        share *= min(1.0, max(0.0, 2 - 2 * abs(disagreement_rad) / OFF_AXIS_RAD))
    return Pose(
        position=here,
        yaw_rad=wrap_rad(filtered.yaw_rad + share * disagreement_rad),
        speed_mps=filtered.speed_mps,
        yaw_rate_radps=filtered.yaw_rate_radps
        + share * (road_rate_radps - filtered.yaw_rate_radps),
        route=placement.route,
        along_m=along_m,
    )


def position_at(estimate: Estimate, stamp_s: float) -> complex:
    """The position of `pose_at`, for half the work."""
    filtered, placement = _filter_pose(estimate, stamp_s), estimate.placement
    if placement is None or placement.route is None:
        return filtered.position
    return placement.route.line.at(_along_m(placement, placement.route, filtered))


def _filter_pose(estimate: Estimate, stamp_s: float) -> Pose:
    """The pose from the Kalman filter alone, without the road."""
    motion, heading = estimate.motion, estimate.heading
    if heading.rest is not None:
        return Pose(heading.rest, heading.yaw_rad, 0.0, 0.0)
    now = motion.mean.after(stamp_s - motion.stamp_s)
    return Pose(
        position=now.position,
        yaw_rad=wrap_rad(heading.yaw_rad + motion.mean.turned_rad(stamp_s - motion.stamp_s)),
        speed_mps=-abs(now.velocity) if heading.reversing else abs(now.velocity),
        yaw_rate_radps=now.yaw_rate_radps,
    )


def _along_m(placement: Placement, route: Route, filtered: Pose) -> float:
    """The matched point, moved on by as much as the vehicle has since."""
    moved = (filtered.position - placement.belief.position) * cmath.rect(1, -filtered.yaw_rad)
    return min(max(placement.along_m + moved.real, 0.0), route.line.length_m)
