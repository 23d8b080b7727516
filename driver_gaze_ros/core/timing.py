"""Header stamps: their order, the offset between two clocks, and a buffer indexed by them."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from enum import Enum, auto
from statistics import median
from typing import Generic, TypeVar

STUCK_AFTER = 4  # messages in a row that get no further are more than a stray copy

AGREEMENT_S = 1.0  # a smaller difference may be the sensors' latency, which must not be undone
_SAMPLES = 5  # one a second: enough to outvote the confusion when a bag loops or pauses
_FRAME_DISORDER_S = 0.5  # a frame that steps farther back than this begins a new drive


class Step(Enum):
    ONWARD = auto()
    BEHIND = auto()  # a repeat or a straggler, to be dropped
    AFRESH = auto()  # time has begun again


class StampOrder:
    """A stream begins again when it steps back by over `patience_s`, or to where it last began,
    as a loop shorter than that does."""

    def __init__(self, patience_s: float) -> None:
        self.newest_s = self._first_s = -math.inf
        self.behind_count = 0
        self._patience_s = patience_s

    def step(self, stamp_s: float) -> Step:
        back_s = self.newest_s - stamp_s
        looped = back_s > self._patience_s or (back_s > 0 and stamp_s <= self._first_s)
        if looped or self.newest_s == -math.inf:
            self.newest_s = self._first_s = stamp_s
            return Step.AFRESH
        if back_s >= 0:
            self.behind_count += 1
            return Step.BEHIND
        self.newest_s = stamp_s
        return Step.ONWARD


class ClockOffset:
    """How far the camera's clock is ahead of the receiver's: 0 unless they plainly disagree."""

    def __init__(self) -> None:
        self.offset_s = 0.0
        self._receiver: tuple[float, float] | None = None
        self._samples: deque[float] = deque(maxlen=_SAMPLES)
        self._sampled_at_s = -float("inf")

    def see_receiver(self, stamp_s: float, arrival_s: float) -> None:
        self._receiver = stamp_s, arrival_s

    def see_camera(self, stamp_s: float, arrival_s: float) -> None:
        if self._receiver is None or arrival_s - self._sampled_at_s < 1.0:
            return
        receiver_stamp_s, receiver_arrival_s = self._receiver
        self._receiver = None  # a silent receiver says nothing about its clock
        self._sampled_at_s = arrival_s
        self._samples.append((stamp_s - arrival_s) - (receiver_stamp_s - receiver_arrival_s))
        typical_s = median(self._samples)
        disagree = len(self._samples) > _SAMPLES // 2 and abs(typical_s) > AGREEMENT_S
        self.offset_s = typical_s if disagree else 0.0


class FixClock:
    """The receiver's time between its fixes, also when a bag plays fast or slow."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._anchor: tuple[float, float] | None = None
        self._rates: deque[float] = deque(maxlen=_SAMPLES)

    def see_fix(self, stamp_s: float, arrival_s: float) -> None:
        self._last = stamp_s, arrival_s
        if self._anchor is None or stamp_s < self._anchor[0]:
            self._anchor = self._last
        # Over a shorter span, jitter in arrival would swamp the rate.
        elif (span_s := stamp_s - self._anchor[0]) >= 0.9 and arrival_s > self._anchor[1]:
            self._rates.append(span_s / (arrival_s - self._anchor[1]))
            self._anchor = self._last

    def stamp_at(self, now_s: float) -> float | None:
        if self._last is None:
            return None
        stamp_s, arrival_s = self._last
        rate = median(self._rates) if self._rates else 1.0
        return stamp_s + rate * max(now_s - arrival_s, 0.0)


class FrameClock:
    """The stamp under which each frame is taken. Where a driver leaves its stamps at zero, or at
    any one value, that is the time of arrival, and `by_arrival` says so."""

    def __init__(self) -> None:
        self.order = StampOrder(_FRAME_DISORDER_S)
        self.by_arrival = False
        self._last_s, self._repeats = 0.0, 0

    def stamp(self, own_s: float, now_s: float) -> float | None:
        """None for a frame that is repeated or late."""
        self._repeats = self._repeats + 1 if own_s == self._last_s else 0
        self._last_s = own_s
        self.by_arrival = not own_s or self._repeats >= STUCK_AFTER
        if self.by_arrival:
            return now_s
        return None if self.order.step(own_s) is Step.BEHIND else own_s


T = TypeVar("T")


class StampedBuffer(Generic[T]):
    """Keeps the last `span_s` seconds. An item cancels those stamped at or after it, so a bag
    that loops or seeks never mixes two passes."""

    def __init__(self, span_s: float) -> None:
        self._span_s = span_s
        self._stamps: list[float] = []
        self._items: list[T] = []

    def add(self, stamp_s: float, item: T) -> None:
        kept = slice(
            bisect_left(self._stamps, stamp_s - self._span_s), bisect_left(self._stamps, stamp_s)
        )
        self._stamps = [*self._stamps[kept], stamp_s]
        self._items = [*self._items[kept], item]

    def latest(self, stamp_s: float, max_age_s: float) -> T | None:
        """The newest item that is not later than `stamp_s`, unless it is too old."""
        index = bisect_right(self._stamps, stamp_s) - 1
        if index < 0 or stamp_s - self._stamps[index] > max_age_s:
            return None
        return self._items[index]

    def pop(self, stamp_s: float) -> T | None:
        """The item with this very stamp. It is forgotten, and so is all that came before."""
        item = self.latest(stamp_s, 0.0)
        forgotten = bisect_right(self._stamps, stamp_s)
        del self._stamps[:forgotten], self._items[:forgotten]
        return item

    def pop_nearest(self, stamp_s: float) -> T | None:
        """As `pop`, for stamps that agree only roughly."""
        return self.pop(self._stamps[self._nearest(stamp_s)]) if self._stamps else None

    def resample(self, count: int, rate_hz: float) -> list[T]:
        """`count` items at `rate_hz`, ending at the newest: for each time, the nearest one."""
        times_s = (self._stamps[-1] - back / rate_hz for back in reversed(range(count)))
        return [self._items[self._nearest(time_s)] for time_s in times_s]

    def _nearest(self, stamp_s: float) -> int:
        after = min(bisect_left(self._stamps, stamp_s), len(self._stamps) - 1)
        before = max(after - 1, 0)
        closer = stamp_s - self._stamps[before] < self._stamps[after] - stamp_s
        return before if closer else after
