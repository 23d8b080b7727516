"""Header stamps: their order, the offset between two clocks, and a buffer indexed by them."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from enum import Enum, auto
from statistics import median
from typing import Generic, TypeVar

from driver_gaze_ros.core.errors import Fault

T = TypeVar("T")

STUCK_AFTER = 4  # this many repeats in a row are more than a stray copy
AGREEMENT_S = 1.0  # a smaller offset may be the sensors' latency, which must not be undone
_STUCK_S = 0.15  # some trackers give a whole batch of samples one stamp
_LATE_S = 0.5  # a message that steps farther back than this restarts its stream
_LOOP_SLACK_S = 0.25  # the first messages of a pass are often lost
_ERRATIC_RESTARTS = 3
_STABLE_S = 10.0  # after this long without a restart, the earlier ones are forgotten
_OFFSET_SAMPLES = 5  # one a second: enough to outvote the outliers when a bag loops or pauses

STUCK_STAMPS = Fault(
    "stuck_stamps", "The camera's stamps are zero or stuck: frames are stamped as they arrive."
)
ERRATIC_STAMPS = Fault(
    "erratic_stamps",
    "The camera's stamps keep stepping back: frames are stamped as they arrive. Check its driver.",
)
OUT_OF_ORDER = Fault("out_of_order", "A frame's stamp was repeated or late.")


class Step(Enum):
    IN_ORDER = auto()
    LATE = auto()  # repeated or late, and to be dropped
    RESTART = auto()  # the stream has restarted


class StampOrder:
    """Tells a late or repeated message from a stream that has restarted.

    A stream restarts when it steps back by over `max_late_s`, or to where it last began, as a
    shorter loop does. `looped` says whether the latest step was a return to the beginning.
    """

    def __init__(self, max_late_s: float) -> None:
        self.newest_s = self._first_s = -math.inf
        self.looped = False
        self._max_late_s = max_late_s
        self._loop_end_s = math.inf
        self._restarts, self._stable_s = 0, 0.0

    @property
    def erratic(self) -> bool:
        """Whether the stream keeps restarting, other than as a bag that loops."""
        return self._restarts >= _ERRATIC_RESTARTS

    def step(self, stamp_s: float) -> Step:
        # A stream that carries on where it left off had one wrong stamp, and did not loop.
        if self.looped and stamp_s > self._loop_end_s:
            self._count_restart()
        self.looped = False

        back_s = self.newest_s - stamp_s
        if self.newest_s == -math.inf:
            self.newest_s = self._first_s = stamp_s
            return Step.RESTART
        if back_s > self._max_late_s or (back_s > 0 and stamp_s <= self._first_s):
            self.looped = stamp_s <= self._first_s + _LOOP_SLACK_S
            if not self.looped:
                self._count_restart()
            self._loop_end_s = self.newest_s
            self.newest_s = self._first_s = stamp_s
            return Step.RESTART
        if back_s >= 0:
            return Step.LATE

        self.newest_s = stamp_s
        self._stable_s += min(-back_s, self._max_late_s)
        if self._stable_s > _STABLE_S:
            self._restarts = 0
        return Step.IN_ORDER

    def _count_restart(self) -> None:
        self._restarts += 1
        self._stable_s = 0.0


class StampFilter:
    """The one policy for a sensor's stamps, used live and offline, for frames and for gaze.

    Late and repeated messages are dropped. While the stamps are zero, `stuck` or `erratic`, the
    times of arrival stand in for them.
    """

    def __init__(self) -> None:
        self.dropped = 0
        self.stuck = False
        self._order = StampOrder(_LATE_S)
        self._last_s = math.nan
        self._changed_at_s = 0.0
        self._repeats = self._changes = 0  # in a row
        self._was_zero = False
        self._leads_s: deque[float] = deque(maxlen=250)  # of the stamps over the arrival times
        self._lead_s: float | None = None

    @property
    def erratic(self) -> bool:
        return self._order.erratic and not self.stuck

    @property
    def by_arrival(self) -> bool:
        return self.stuck or self.erratic

    @property
    def looped(self) -> bool:
        """Whether the latest message began another pass of a bag."""
        return self._order.looped and not self.by_arrival

    def stamp(self, stamp_s: float, arrival_s: float) -> float | None:
        """The stamp to use for a message, or None if it is to be dropped."""
        self._check_stuck(stamp_s, arrival_s)
        if self.stuck:
            return arrival_s
        step = self._order.step(stamp_s)
        if self._order.erratic:
            return arrival_s + self._usual_lead_s()
        self._lead_s = None
        self._leads_s.append(stamp_s - arrival_s)
        if step is Step.LATE:
            self.dropped += 1
            return None
        return stamp_s

    def _check_stuck(self, stamp_s: float, arrival_s: float) -> None:
        if stamp_s == self._last_s:
            self._repeats, self._changes = self._repeats + 1, 0
        else:
            self._repeats, self._changes = 0, self._changes + 1
            self._last_s, self._changed_at_s = stamp_s, arrival_s

        is_zero = stamp_s == 0 and arrival_s != 0  # a video does begin at zero
        repeating = self._repeats >= STUCK_AFTER and arrival_s - self._changed_at_s >= _STUCK_S
        if is_zero or repeating:
            self.stuck = True
        elif self._was_zero or self._changes > 1:  # one change may be a stamp in whole seconds
            self.stuck = False
        self._was_zero = is_zero

    def _usual_lead_s(self) -> float:
        """Keeps the stand-in stamps on the sensor's own clock, which a replay does not share."""
        if self._lead_s is None:
            # Below the median, because a driver that rounds its seconds is ahead half the time.
            self._lead_s = sorted(self._leads_s)[len(self._leads_s) // 3]
        return self._lead_s


class ClockOffset:
    """How far the camera's clock is ahead of another sensor's: 0 unless they plainly disagree.

    The two are related through the times at which their messages arrive.
    """

    def __init__(self) -> None:
        self.offset_s = 0.0
        self._sensor_lead_s: float | None = None
        self._samples: deque[float] = deque(maxlen=_OFFSET_SAMPLES)
        self._sampled_at_s = -math.inf

    def add_sensor_stamp(self, stamp_s: float, arrival_s: float) -> None:
        self._sensor_lead_s = stamp_s - arrival_s

    def add_camera_stamp(self, stamp_s: float, arrival_s: float) -> None:
        if self._sensor_lead_s is None or abs(arrival_s - self._sampled_at_s) < 1.0:
            return
        self._samples.append(stamp_s - arrival_s - self._sensor_lead_s)
        self._sensor_lead_s = None  # a silent sensor says nothing about its clock
        self._sampled_at_s = arrival_s
        typical_s = median(self._samples)
        disagree = len(self._samples) > _OFFSET_SAMPLES // 2 and abs(typical_s) > AGREEMENT_S
        self.offset_s = typical_s if disagree else 0.0


class FixClock:
    """The GNSS receiver's time between its fixes, also when a bag plays fast or slow."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._anchor: tuple[float, float] | None = None
        self._rates: deque[float] = deque(maxlen=_OFFSET_SAMPLES)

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

    def snapshot(self) -> "StampedBuffer[T]":
        """A copy that later items do not change, for another thread to read."""
        copy: StampedBuffer[T] = StampedBuffer(self._span_s)
        copy._stamps, copy._items = self._stamps.copy(), self._items.copy()
        return copy

    def latest(self, stamp_s: float, max_age_s: float) -> T | None:
        """The newest item that is not later than `stamp_s`, unless it is too old."""
        index = bisect_right(self._stamps, stamp_s) - 1
        if index < 0 or stamp_s - self._stamps[index] > max_age_s:
            return None
        return self._items[index]

    def pop(self, stamp_s: float) -> T | None:
        """The item with this exact stamp, which is removed with all earlier ones."""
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
