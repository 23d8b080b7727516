"""Relating the clocks of two sensors through the times at which their messages arrive."""

from collections import deque
from statistics import median

from driver_gaze_ros.order import STUCK_AFTER, StampOrder, Step

AGREEMENT_S = 1.0  # a smaller difference may be the sensors' latency, which must not be undone
_SAMPLES = 5  # one a second: enough to outvote the confusion when a bag loops or pauses
_FRAME_DISORDER_S = 0.5  # a frame that steps farther back than this begins a new drive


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
