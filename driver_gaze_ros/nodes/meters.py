"""Measuring streams of messages, for diagnostics."""

from collections import deque
from statistics import median
from time import monotonic

import numpy as np

STALE_AFTER_S = 2.5
_WINDOW = 100
_DISORDER_S = 0.5


class StreamMeter:
    """The rate and age of a stream, and how many messages the gaps in its stamps imply lost."""

    def __init__(self) -> None:
        self.count = 0
        self.dropped = 0
        self._since_s = monotonic()
        self._arrivals_s: deque[float] = deque(maxlen=_WINDOW)
        self._gaps_s: deque[float] = deque(maxlen=15)
        self._stamp_s = float("inf")

    def see(self, stamp_s: float) -> None:
        self.count += 1
        self._since_s = monotonic()
        self._arrivals_s.append(self._since_s)
        gap_s = stamp_s - self._stamp_s
        if -_DISORDER_S < gap_s <= 0:  # a straggler must not make the next gap look wide
            return
        self._stamp_s = stamp_s
        if 0 < gap_s < STALE_AFTER_S:
            self._gaps_s.append(gap_s)
            self.dropped += max(round(gap_s / median(self._gaps_s)) - 1, 0)

    @property
    def age_s(self) -> float:
        """Since the last message, or since the start if there was none."""
        return monotonic() - self._since_s

    @property
    def stale(self) -> bool:
        return self.age_s > STALE_AFTER_S

    @property
    def rate_hz(self) -> float:
        recent = [at_s for at_s in list(self._arrivals_s) if at_s > monotonic() - 2 * STALE_AFTER_S]
        if self.stale or len(recent) < 2:
            return 0.0
        return (len(recent) - 1) / (recent[-1] - recent[0])

    def values(self, name: str) -> dict[str, float]:
        return {
            f"{name}_rate_hz": self.rate_hz,
            f"{name}_age_s": self.age_s,
            f"{name}_dropped": self.dropped,
        }


class LatencyMeter:
    """The rate of a node's answers, and the time from an input's arrival to its answer."""

    def __init__(self) -> None:
        self.answers = StreamMeter()
        self._latencies_ms: deque[float] = deque(maxlen=_WINDOW)

    def answered(self, arrival_s: float) -> None:
        """`arrival_s` is on the monotonic clock."""
        self._latencies_ms.append((monotonic() - arrival_s) * 1e3)
        self.answers.see(arrival_s)

    def percentile_ms(self, percent: float) -> float:
        return float(np.percentile(list(self._latencies_ms) or [np.nan], percent))

    def values(self) -> dict[str, float]:
        return {
            "rate_hz": self.answers.rate_hz,
            "latency_median_ms": self.percentile_ms(50),
            "latency_p95_ms": self.percentile_ms(95),
        }
