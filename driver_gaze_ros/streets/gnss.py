"""Checks on what a GNSS receiver reports."""

import math
from typing import NamedTuple

FLOOR_M = 0.05
MEMORY_FIXES = 40
MAX_SPAN_S = 4.5  # over longer, the path itself is no parabola

MAX_GAP_S = 2.5
MEMORY_S = 3.0
TOLERANCE_SHARE = 0.25  # of the distance driven
TOLERANCE_M = 2.0  # and five times the jitter
TOP_SPEED_MPS = 100.0


class Jitter(NamedTuple):
    sigma_m: float = 1.0  # along each axis
    samples: int = 1
    recent: tuple[tuple[float, complex], ...] = ()

    def add(self, stamp_s: float, position: complex) -> "Jitter":
        recent = (*self.recent[-3:], (stamp_s, position))
        if len(recent) < 4 or stamp_s - recent[0][0] > MAX_SPAN_S:
            return self._replace(recent=recent)
        # The third divided difference cancels any steady acceleration and leaves the noise.
        weights = [1 / math.prod(t - other for other, _ in recent if other != t) for t, _ in recent]
        residual = sum(w * (p - position) for w, (_, p) in zip(weights, recent, strict=True))
        variance = abs(residual) ** 2 / (2 * sum(w * w for w in weights))
        variance = min(variance, (3 * self.sigma_m + 0.5) ** 2)  # one bad fix is not scatter
        samples = min(self.samples + 1, MEMORY_FIXES)
        variance = self.sigma_m**2 + (variance - self.sigma_m**2) / samples
        return Jitter(max(math.sqrt(variance), FLOOR_M), samples, recent)


class VelocityCheck(NamedTuple):
    trusted: bool = True
    stamp_s: float = -math.inf
    velocity: complex = 0j
    odometer: complex = 0j  # the velocity's integral
    last_fix: tuple[float, complex, complex] | None = None  # stamp, position, odometer
    error: complex = 0j  # by which the integral has lately missed the fixes
    driven_m: float = 0.0  # over the same time

    def contradicts(self, stamp_s: float) -> bool:
        """A topic that has fallen silent contradicts nothing."""
        return not self.trusted and stamp_s - self.stamp_s <= MAX_GAP_S

    def add_velocity(self, stamp_s: float, velocity: complex) -> "VelocityCheck":
        elapsed_s = stamp_s - self.stamp_s
        if elapsed_s > MAX_GAP_S:
            return VelocityCheck(self.trusted, stamp_s, velocity)
        odometer = self.odometer + (self.velocity + velocity) / 2 * elapsed_s
        return self._replace(stamp_s=stamp_s, velocity=velocity, odometer=odometer)

    def add_fix(self, stamp_s: float, position: complex, jitter_m: float) -> "VelocityCheck":
        if stamp_s - self.stamp_s > MAX_GAP_S:
            return self
        odometer = self.odometer + self.velocity * (stamp_s - self.stamp_s)
        noted = self._replace(last_fix=(stamp_s, position, odometer))
        if self.last_fix is None:
            return noted
        then_s, then_position, then_odometer = self.last_fix
        moved, reckoned = position - then_position, odometer - then_odometer
        tolerance_m = TOLERANCE_M + 5 * jitter_m
        if abs(moved) > TOP_SPEED_MPS * (stamp_s - then_s) + tolerance_m:
            return noted  # the fix is at fault

        kept = math.exp((then_s - stamp_s) / MEMORY_S)
        error = kept * self.error + moved - reckoned
        driven_m = kept * self.driven_m + abs(reckoned)
        if self.trusted:
            trusted = abs(error) < tolerance_m + TOLERANCE_SHARE * driven_m
        else:  # any velocity agrees at a standstill, so only driving can clear its name
            trusted = abs(error) < TOLERANCE_SHARE * (driven_m - tolerance_m)
        return noted._replace(trusted=trusted, error=error, driven_m=driven_m)
