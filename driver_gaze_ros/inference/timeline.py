"""The recent past of a stream, looked up by stamp."""

from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

T = TypeVar("T")


class Timeline(Generic[T]):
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
