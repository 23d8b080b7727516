"""The monitor's output for one frame."""

from dataclasses import dataclass

from driver_gaze_ros.core.errors import Fault
from driver_gaze_ros.core.gaze import Gaze

LOOKING_AWAY = "looking away"
MISSED_REGION = "missed region"


@dataclass(frozen=True)
class Alarm:
    """`since_s` is when it was raised, so `kind` and `since_s` identify an event. `pixel` is a
    missed region's centre in this frame."""

    kind: str
    since_s: float
    pixel: tuple[float, float] | None = None


@dataclass(frozen=True)
class MonitorState:
    """`attentiveness` is from 0 to 1, or None when it is unknown. `alarms` are those that are
    active now. `gaze` is the newest sample, on the camera's clock, unless the tracker is silent
    or its units are in doubt."""

    stamp_s: float
    attentiveness: float | None = None
    alarms: tuple[Alarm, ...] = ()
    gaze: Gaze | None = None
    faults: tuple[Fault, ...] = ()
