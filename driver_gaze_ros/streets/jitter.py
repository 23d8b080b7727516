"""How much fixes scatter from one to the next, measured from the fixes themselves.

A receiver's stated deviation is mostly slow drift, which does not disturb speed or heading.
The scatter does, and it ranges from centimetres to metres between receivers.
"""

import math
from typing import NamedTuple

FLOOR_M = 0.05
MEMORY_FIXES = 40
MAX_SPAN_S = 4.5  # over longer, the path itself is no parabola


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
