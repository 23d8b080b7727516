"""What the vehicle did: going on, turning or standing, and the junctions that it passed."""

import math
from dataclasses import dataclass
from enum import Enum

import numpy as np

from driver_gaze_ros.core.context import Context, Floats
from driver_gaze_ros.streets.geometry import wrap_rad

STANDING_MPS = 0.7
MIN_TURN_DEG = 35
# A turn begins at the first rate and lasts while the second holds, so that noise does not split it.
_BEGIN_RADPS, _HOLD_RADPS = 0.08, 0.03
_AT_JUNCTION_M = 8.0
_SAME_JUNCTION_M = 15.0


class Manoeuvre(Enum):
    AHEAD = "going ahead"
    LEFT = "turning left"
    RIGHT = "turning right"
    STANDING = "standing"
    UNKNOWN = "without GPS"


_SIDES = {Manoeuvre.LEFT: 1, Manoeuvre.RIGHT: -1}


@dataclass
class Stretch:
    """The frames from `start_s` until before `end_s`. Turning is positive to the left."""

    manoeuvre: Manoeuvre
    start_s: float
    end_s: float
    turned_rad: float = 0.0

    @property
    def is_turn(self) -> bool:
        return self.manoeuvre in _SIDES


class ManoeuvreLog:
    """Cuts a drive into stretches, and sums each frame's `values` by manoeuvre.

    A stretch is known to be a turn only at its end, so its sum is kept apart until then.
    """

    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self.sums: dict[Manoeuvre, Floats] = {}
        self.junctions_s: list[float] = []
        self._open: tuple[Stretch, Floats] | None = None
        self._before: Context | None = None
        self._junction = complex(math.inf)

    def add(self, time_s: float, context: Context | None, values: Floats) -> None:
        manoeuvre = self._classify(context)
        if self._open and self._open[0].manoeuvre is not manoeuvre:
            self.end_stretch(time_s)
        self._open = self._open or (Stretch(manoeuvre, time_s, time_s), np.zeros(values.shape))
        stretch, total = self._open
        total += values
        if context and self._before:
            stretch.turned_rad += wrap_rad(context.yaw_rad - self._before.yaw_rad)
            self._see_junction(time_s, context, context.stamp_s - self._before.stamp_s)
        self._before = context

    def end_stretch(self, time_s: float) -> None:
        if not self._open:
            return
        (stretch, total), self._open = self._open, None
        stretch.end_s = time_s
        side = _SIDES.get(stretch.manoeuvre)
        if side and side * math.degrees(stretch.turned_rad) < MIN_TURN_DEG:
            stretch.manoeuvre = Manoeuvre.AHEAD
        self.sums[stretch.manoeuvre] = self.sums.get(stretch.manoeuvre, 0) + total
        self.stretches.append(stretch)

    def _classify(self, context: Context | None) -> Manoeuvre:
        if context is None:
            return Manoeuvre.UNKNOWN
        if abs(context.speed_mps) < STANDING_MPS:
            return Manoeuvre.STANDING
        for turn, side in _SIDES.items():
            under_way = self._open and self._open[0].manoeuvre is turn
            if side * context.yaw_rate_radps > (_HOLD_RADPS if under_way else _BEGIN_RADPS):
                return turn
        return Manoeuvre.AHEAD

    def _see_junction(self, time_s: float, context: Context, step_s: float) -> None:
        if not len(context.junctions):
            return
        x_m, y_m, distance_m = context.junctions[0, :3].tolist()
        if distance_m > max(_AT_JUNCTION_M, context.speed_mps * step_s):
            return
        heading = complex(math.cos(context.yaw_rad), math.sin(context.yaw_rad))
        place = complex(context.east_m, context.north_m) + complex(x_m, y_m) * heading
        if abs(place - self._junction) > _SAME_JUNCTION_M:
            self._junction = place
            self.junctions_s.append(time_s)
