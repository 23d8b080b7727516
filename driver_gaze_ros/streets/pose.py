"""The pose at any moment: the last estimate, carried forward along the matched road."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from driver_gaze_ros.core.context import (
    JUNCTION_FIELDS,
    ROAD_AHEAD_LENGTH_M,
    ROAD_AHEAD_STEP_M,
    Floats,
)
from driver_gaze_ros.streets.estimate import ASKEW_RAD, Estimate, Placement
from driver_gaze_ros.streets.geometry import as_xy, turn_rad, wrap_rad
from driver_gaze_ros.streets.motion import ACCELERATION_MPS2, VELOCITY
from driver_gaze_ros.streets.route import Route

ROAD_SIGMA_RAD = 0.1  # of a vehicle's heading about its road's
SMOOTHING_M = 12.0  # cars round off the corners that maps draw
_AHEAD_M = np.arange(0.0, ROAD_AHEAD_LENGTH_M + 1, ROAD_AHEAD_STEP_M)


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
