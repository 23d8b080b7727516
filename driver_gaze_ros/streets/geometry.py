"""Plane geometry. A point or a vector is a complex number, east + i·north, in metres.

Turning a vector is then a product, and the angle between two is the phase of their quotient.
"""

import cmath
import math
from bisect import bisect_right
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Floats

Points = NDArray[np.complex128]


def as_points(xy: Floats) -> Points:
    """(N, 2) to (N,)."""
    return np.ascontiguousarray(xy, np.float64).view(np.complex128)[:, 0]


def as_xy(points: Points) -> Floats:
    """(N,) to (N, 2)."""
    return np.ascontiguousarray(points).view(np.float64).reshape(-1, 2)


def turn_rad(before: complex, after: complex) -> float:
    """The angle from one vector to another, positive to the left; 0 if either has no length."""
    return cmath.phase(after * before.conjugate()) if before and after else 0.0


def wrap_rad(angle_rad: float) -> float:
    return math.remainder(angle_rad, math.tau)


class Polyline:
    """Points (N,) addressed by the distance along them."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self.along_m = np.concatenate(([0.0], np.abs(points[1:] - points[:-1]).cumsum()))
        self.length_m = float(self.along_m[-1])

    def at(self, along_m: Any) -> Any:
        """The point at a distance, or the points at several. It stops at either end."""
        return np.interp(along_m, self.along_m, self.points)

    def chord(self, from_m: float, to_m: float) -> complex:
        """The vector from the point at one distance to the point at another."""
        return self._point_at(to_m) - self._point_at(from_m)

    def _point_at(self, along_m: float) -> complex:
        """As `at`. The matcher asks for many single points, for which NumPy is the slower."""
        distances_m, points = self._as_lists
        after = bisect_right(distances_m, along_m)
        if after == 0:
            return points[0]
        if after == len(points):
            return points[-1]
        share = (along_m - distances_m[after - 1]) / (distances_m[after] - distances_m[after - 1])
        return points[after - 1] + share * (points[after] - points[after - 1])

    @cached_property
    def _as_lists(self) -> tuple[list[float], list[complex]]:
        return self.along_m.tolist(), self.points.tolist()
