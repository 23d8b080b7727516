"""Measured gaze, as an eye tracker reports it."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np


class GazeCode(IntEnum):
    SCENE = 0
    MIRROR = 1
    CABIN = 2
    BLINK_OR_SACCADE = 3
    LOST = 4


@dataclass(frozen=True)
class Gaze:
    """Measured gaze in camera pixels, which are NaN where unknown. `code` is a `GazeCode`."""

    stamp_s: float
    u: float
    v: float
    code: int = 0


def on_scene(gaze: Gaze) -> bool:
    """Whether a sample counts as truth."""
    return gaze.code <= GazeCode.MIRROR and bool(np.isfinite(gaze.u + gaze.v))
