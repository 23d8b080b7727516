"""All that is known after one measurement. Estimates never change: each gives rise to the next."""

import cmath
import math
from functools import lru_cache
from typing import NamedTuple

from driver_gaze_ros.core.context import Fix, Velocity
from driver_gaze_ros.streets.geometry import wrap_rad
from driver_gaze_ros.streets.graph import RoadGraph
from driver_gaze_ros.streets.heading import Heading
from driver_gaze_ros.streets.jitter import Jitter
from driver_gaze_ros.streets.matcher import TANGENT_M, Belief, match
from driver_gaze_ros.streets.motion import POSITION, VELOCITY, VELOCITY_SIGMA_MPS, Motion
from driver_gaze_ros.streets.projection import Projection
from driver_gaze_ros.streets.road_map import RoadMap
from driver_gaze_ros.streets.route import Route, plan_route
from driver_gaze_ros.streets.velocity_check import VelocityCheck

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
                route = self._route(self._graph, best.trail)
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
