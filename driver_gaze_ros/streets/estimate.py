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
from driver_gaze_ros.streets.geometry import as_xy, turn_rad, wrap_rad
from driver_gaze_ros.streets.gnss import Jitter, VelocityCheck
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
from driver_gaze_ros.streets.projection import Projection
from driver_gaze_ros.streets.road_map import RoadMap

STALE_S = 4.0
MAX_RECKONING_S = 180.0  # on velocity alone
MISSED_FIX_S = 1.5
POOR_FIX_M = 15.0  # a stated deviation beyond this is no longer the usual slow drift
HOP_M = 0.3  # beyond HOP_SIGMAS deviations of the predicted position
HOP_SIGMAS = 4
JUMP_M = 30.0  # beyond five
JUMP_PATIENCE_S = 3.0  # fixes that stay away this long are right after all
ASKEW_RAD = 1.0  # a vehicle at this angle to its road is not driving along it
MATCH_STEP_M = 2.0
MATCH_STEP_S = 0.45

ROAD_SIGMA_RAD = 0.1  # of a vehicle's heading about its road's
SMOOTHING_M = 12.0  # cars round off the corners that maps draw
_AHEAD_M = np.arange(0.0, ROAD_AHEAD_LENGTH_M + 1, ROAD_AHEAD_STEP_M)


class Placement(NamedTuple):
    """The matcher's latest verdict. `route` is None off the roads."""

    stamp_s: float
    belief: Belief
    blind: bool  # made from one position, so its direction is a guess
    route: Route | None = None
    along_m: float = 0.0

    def is_outdated(self, stamp_s: float, position: complex) -> bool:
        moved_m = abs(position - self.belief.position)
        return moved_m >= MATCH_STEP_M and stamp_s - self.stamp_s >= MATCH_STEP_S


class Estimate(NamedTuple):
    motion: Motion
    heading: Heading
    jitter: Jitter
    velocity_check: VelocityCheck
    fix_stamp_s: float  # of the last fix that was believed
    true_east: complex  # see Projection.true_east
    placement: Placement | None = None
    hop: complex = 0j  # by which the last fix stepped aside
    jumped: bool = False  # the last fix was not believed

    @property
    def position(self) -> complex:
        return self.motion.mean.position if self.heading.rest is None else self.heading.rest

    def is_fresh(self, stamp_s: float) -> bool:
        return (
            stamp_s - self.motion.stamp_s <= STALE_S
            and stamp_s - self.fix_stamp_s <= MAX_RECKONING_S
        )


class Estimator:
    """Turns an estimate and a measurement into the next estimate."""

    def __init__(self, road_map: RoadMap | None) -> None:
        self._graph = RoadGraph(road_map) if road_map else None
        self._route = lru_cache(64)(plan_route)

    def with_fix(self, old: Estimate | None, fix: Fix, projection: Projection) -> Estimate:
        stamp_s, position = fix.stamp_s, complex(*projection.to_metres(fix.lat, fix.lon))
        true_east = projection.true_east(fix.lat, fix.lon)
        if old is None:
            return self._start(stamp_s, position, true_east, Jitter(), VelocityCheck())
        poor_m = fix.sigma_m if fix.sigma_m and fix.sigma_m > POOR_FIX_M else 0.0
        sigma_m = max(old.jitter.sigma_m, poor_m)
        check = old.velocity_check.add_fix(stamp_s, position, sigma_m)
        motion = old.motion
        if old.velocity_check.trusted and not check.trusted:
            # The velocity has misled the filter, so start again from the fix before this one.
            motion = Motion.start(*old.jitter.recent[-1], sigma_m)
        motion = motion.predict(stamp_s)

        surprise = position - motion.mean.position
        spread_m = math.hypot(motion.sigma(POSITION), sigma_m)
        if abs(surprise) > JUMP_M + 5 * spread_m:
            if old.jumped and stamp_s - old.fix_stamp_s >= JUMP_PATIENCE_S:
                return self._start(
                    stamp_s, position, true_east, old.jitter, check, old.heading.yaw_rad
                )
            return old._replace(velocity_check=check, jumped=True)

        # A hop that no car could make is the receiver's, and so is the hop back: it moves the
        # position and says nothing of the velocity. Any other second hop is a real manoeuvre.
        hop = 0j
        too_far = _beyond_braking_m(surprise, old.heading) > HOP_M + HOP_SIGMAS * spread_m
        if too_far and (not old.hop or abs(surprise + old.hop) < abs(old.hop) / 2):
            hop = surprise
            motion = motion._replace(mean=motion.mean._replace(position=position))
        jitter = old.jitter.add(stamp_s, position)
        motion = motion.correct(POSITION, position, max(jitter.sigma_m, poor_m))
        heading = old.heading.follow(motion, jitter.sigma_m)
        return self._place(
            Estimate(motion, heading, jitter, check, stamp_s, true_east, old.placement, hop)
        )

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
        return self._place(new) if overdue or (new.placement and new.placement.blind) else new

    def _start(
        self,
        stamp_s: float,
        position: complex,
        true_east: complex,
        jitter: Jitter,
        check: VelocityCheck,
        yaw_rad: float = 0.0,
    ) -> Estimate:
        motion = Motion.start(stamp_s, position, jitter.sigma_m)
        jitter = jitter._replace(recent=((stamp_s, position),))
        return self._place(
            Estimate(motion, Heading(stamp_s, yaw_rad), jitter, check, stamp_s, true_east)
        )

    def _place(self, estimate: Estimate) -> Estimate:
        """Match, once the vehicle has moved enough to say something new about its road."""
        if self._graph is None:
            return estimate
        placement, heading = estimate.placement, estimate.heading
        stamp_s, position = estimate.motion.stamp_s, estimate.position
        facing = heading.facing(estimate.motion)
        if placement and placement.blind and abs(facing) > 0.9:
            placement = None
        if placement is None or placement.is_outdated(stamp_s, position):
            before = placement.belief if placement else None
            belief = match(self._graph, before, position, facing, heading.reversing)
            placement = Placement(stamp_s, belief, blind=before is None and not facing)
            if best := belief.best:
                route = self._route(self._graph, best.edges)
                placement = placement._replace(route=route, along_m=route.start_m + best.along_m)
        return estimate._replace(placement=placement, heading=_parked_along(heading, placement))


def _beyond_braking_m(surprise: complex, heading: Heading) -> float:
    """The size of a surprise, of which falling short counts half: cars brake harder than they
    turn or speed up."""
    seen = surprise * cmath.rect(1.0, -heading.yaw_rad)
    return math.hypot(max(seen.real, -seen.real / 2), seen.imag)


def _parked_along(heading: Heading, placement: Placement) -> Heading:
    """However the fixes wander during a long wait, the road keeps the heading true."""
    if placement.route is None or heading.rest is None or not heading.sure:
        return heading
    road = placement.route.line.chord(placement.along_m - TANGENT_M, placement.along_m + TANGENT_M)
    askew = abs(wrap_rad(cmath.phase(road) - heading.yaw_rad)) > ASKEW_RAD
    return heading if askew else heading._replace(yaw_rad=cmath.phase(road))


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
        return self._seen(self.route, along_m[along_m <= self.route.line.length_m])

    def junctions(self) -> Floats:
        """(M, 5), as in `Context`."""
        if self.route is None:
            return np.empty((0, len(JUNCTION_FIELDS)))
        span_m = self.along_m, self.along_m + ROAD_AHEAD_LENGTH_M
        ahead = self.route.junctions[slice(*self.route.junctions[:, 0].searchsorted(span_m))]
        return np.hstack((self._seen(self.route, ahead[:, 0]), ahead - (self.along_m, 0, 0)))

    def _seen(self, route: Route, along_m: Floats) -> Floats:
        return as_xy((route.line.at(along_m) - self.position) * cmath.rect(1, -self.yaw_rad))


def pose_at(estimate: Estimate, stamp_s: float) -> Pose:
    free = _free_pose(estimate, stamp_s)
    placement, heading = estimate.placement, estimate.heading
    if placement is None or placement.route is None:
        return free
    along_m = _along_m(placement, placement.route, free)
    span_m = along_m - SMOOTHING_M, along_m, along_m + SMOOTHING_M
    behind, here, ahead = placement.route.line.at(span_m).tolist()
    disagreement_rad = wrap_rad(cmath.phase(ahead - behind) - free.yaw_rad)
    road_rate_radps = free.speed_mps * turn_rad(here - behind, ahead - here) / SMOOTHING_M

    # Weigh the filter's direction against the road's. The slower the vehicle and the older the
    # last measurement, the more the road counts; a road that points elsewhere counts for little.
    elapsed_s = stamp_s - estimate.motion.stamp_s
    sigma_mps = estimate.motion.sigma(VELOCITY) + ACCELERATION_MPS2 * elapsed_s / 2
    road_sigma_mps = free.speed_mps * math.hypot(ROAD_SIGMA_RAD, disagreement_rad)
    share = sigma_mps**2 / (sigma_mps**2 + road_sigma_mps**2)
    if heading.sure:  # it may well stand askew, halfway through a turn
        share *= min(1.0, max(0.0, 2 - 2 * abs(disagreement_rad) / ASKEW_RAD))
    return Pose(
        position=here,
        yaw_rad=wrap_rad(free.yaw_rad + share * disagreement_rad),
        speed_mps=free.speed_mps,
        yaw_rate_radps=free.yaw_rate_radps + share * (road_rate_radps - free.yaw_rate_radps),
        route=placement.route,
        along_m=along_m,
    )


def position_at(estimate: Estimate, stamp_s: float) -> complex:
    """The position of `pose_at`, for half the work."""
    free, placement = _free_pose(estimate, stamp_s), estimate.placement
    if placement is None or placement.route is None:
        return free.position
    return placement.route.line.at(_along_m(placement, placement.route, free))


def _free_pose(estimate: Estimate, stamp_s: float) -> Pose:
    """What the filter alone says."""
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


def _along_m(placement: Placement, route: Route, free: Pose) -> float:
    """The matched point, moved on by as much as the vehicle has since."""
    moved = (free.position - placement.belief.position) * cmath.rect(1, -free.yaw_rad)
    return min(max(placement.along_m + moved.real, 0.0), route.line.length_m)
