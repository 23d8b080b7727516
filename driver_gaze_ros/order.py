"""Telling a repeated or late message from a recording that has looped or been wound back."""

import math
from enum import Enum, auto

STUCK_AFTER = 4  # messages in a row that get no further are more than a stray copy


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
