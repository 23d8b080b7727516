"""Putting gaze on the camera's clock."""

import math
from dataclasses import replace

from driver_gaze_ros.drives.drive import Gaze
from driver_gaze_ros.inference.clocks import ClockOffset


class GazeClock:
    """A frame is heard of only once the model has answered, however long that takes. But it was
    taken since the answer before, so the clocks agree if its stamp is among the gaze since then."""

    def __init__(self) -> None:
        self._clocks = ClockOffset()
        self._first_s, self._last_s = math.inf, -math.inf

    @property
    def offset_s(self) -> float:
        """How far the camera's clock is ahead of the tracker's."""
        return self._clocks.offset_s

    def restamped(self, gaze: Gaze) -> Gaze:
        self._first_s, self._last_s = min(self._first_s, gaze.stamp_s), gaze.stamp_s
        return replace(gaze, stamp_s=gaze.stamp_s + self.offset_s)

    def see_frame(self, stamp_s: float, arrival_s: float) -> None:
        if self._first_s <= self._last_s:
            self._clocks.see_receiver(min(max(stamp_s, self._first_s), self._last_s), arrival_s)
            self._clocks.see_camera(stamp_s, arrival_s)
        self._first_s = math.inf
