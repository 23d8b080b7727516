"""Position, velocity and acceleration: a Kalman filter over fixes and velocities.

East and north share one real covariance, so the state is three complex numbers. The mean is
carried along an arc, with an acceleration that fades, as in Singer's model of a manoeuvre.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from driver_gaze_ros.core.context import Floats

MANOEUVRE_S = 4.0  # how long an acceleration lasts
ACCELERATION_MPS2 = 1.2  # and its deviation
DRIFT_M2_PER_S = 0.1  # the receiver's error wanders, which is not motion
VELOCITY_SIGMA_MPS = 0.2
UNKNOWN_SPEED_MPS = 30.0
TIGHTEST_TURN_M = 5.0

POSITION, VELOCITY = 0, 1


class Kinematics(NamedTuple):
    position: complex
    velocity: complex = 0j
    acceleration: complex = 0j

    @property
    def yaw_rate_radps(self) -> float:
        if not self.velocity:
            return 0.0
        limit = abs(self.velocity) / TIGHTEST_TURN_M
        return max(-limit, min(limit, (self.acceleration / self.velocity).imag))

    def after(self, elapsed_s: float) -> "Kinematics":
        """The state after a while. Braking ends in a stop, not in reverse."""
        growth_per_s = (self.acceleration / self.velocity).real if self.velocity else 0.0
        if growth_per_s * _acting_s(elapsed_s) < -1:
            stop_s = -MANOEUVRE_S * math.log1p(1 / (growth_per_s * MANOEUVRE_S))
            return Kinematics(self._moved(stop_s).position)
        return self._moved(elapsed_s)

    def _moved(self, elapsed_s: float) -> "Kinematics":
        halfway, final = self._gain(elapsed_s / 2), self._gain(elapsed_s)
        mean_velocity = self.velocity * (1 + 4 * halfway + final) / 6  # Simpson's rule
        turned = final / abs(final) if final else 0.0
        return Kinematics(
            self.position + mean_velocity * elapsed_s,
            self.velocity * final,
            self.acceleration * turned * math.exp(-elapsed_s / MANOEUVRE_S),
        )

    def turned_rad(self, elapsed_s: float) -> float:
        return self.yaw_rate_radps * _acting_s(elapsed_s)

    def _gain(self, elapsed_s: float) -> complex:
        """What the velocity is multiplied by."""
        if not self.velocity:
            return 1.0
        growth = 1 + (self.acceleration / self.velocity).real * _acting_s(elapsed_s)
        return cmath.rect(growth, self.turned_rad(elapsed_s))


class Motion(NamedTuple):
    stamp_s: float
    mean: Kinematics
    covariance: Floats  # (3, 3), of each axis

    @classmethod
    def start(cls, stamp_s: float, position: complex, sigma_m: float) -> "Motion":
        deviations = np.array([sigma_m, UNKNOWN_SPEED_MPS, ACCELERATION_MPS2])
        return cls(stamp_s, Kinematics(position), np.diag(deviations**2))

    def sigma(self, part: int) -> float:
        return math.sqrt(self.covariance[part, part])

    def predict(self, stamp_s: float) -> "Motion":
        elapsed_s = stamp_s - self.stamp_s
        step = _transition(elapsed_s)
        # Random jerk acts at every moment of the interval: integrate what it leaves at the end.
        kicks = np.array([_transition(share * elapsed_s)[:, 2] for share in _QUADRATURE_NODES])
        jerk_density = 2 * ACCELERATION_MPS2**2 / MANOEUVRE_S
        covariance = step @ self.covariance @ step.T
        covariance += (kicks.T * _QUADRATURE_WEIGHTS) @ kicks * (jerk_density * elapsed_s)
        covariance[POSITION, POSITION] += DRIFT_M2_PER_S * elapsed_s
        return Motion(stamp_s, self.mean.after(elapsed_s), covariance)

    def correct(self, part: int, measured: complex, sigma: float) -> "Motion":
        """Take in a measurement of the `POSITION` or the `VELOCITY`."""
        row = self.covariance[part]
        gain = row / (row[part] + sigma**2)
        mean = np.array(self.mean) + gain * (measured - self.mean[part])
        covariance = self.covariance - gain[:, None] * row
        return Motion(self.stamp_s, Kinematics(*mean.tolist()), covariance)


# Three-point Gauss-Legendre quadrature on [0, 1].
_QUADRATURE_NODES = (0.5 - math.sqrt(0.15), 0.5, 0.5 + math.sqrt(0.15))
_QUADRATURE_WEIGHTS = np.array([5, 8, 5]) / 18


def _acting_s(elapsed_s: float) -> float:
    """The change of velocity that a fading unit acceleration has made."""
    return -MANOEUVRE_S * math.expm1(-elapsed_s / MANOEUVRE_S)


def _transition(elapsed_s: float) -> Floats:
    acting_s = _acting_s(elapsed_s)
    return np.array(
        [
            [1.0, elapsed_s, MANOEUVRE_S * (elapsed_s - acting_s)],
            [0.0, 1.0, acting_s],
            [0.0, 0.0, 1 - acting_s / MANOEUVRE_S],
        ]
    )
