"""The monitor's output for one frame."""

from dataclasses import dataclass

from driver_gaze_ros.core.errors import Fault
from driver_gaze_ros.core.gaze import Gaze
from driver_gaze_ros.core.objects import DetectedObject

LOOKING_AWAY = "looking away"
MISSED_REGION = "missed region"
MISSED_ROAD_USER = "missed road user"


@dataclass(frozen=True)
class Alarm:
    """`since_s` is when it was raised, so `kind` and `since_s` identify an event. `pixel` is the
    centre of what was missed, in this frame, and `person` is a missed road user."""

    kind: str
    since_s: float
    pixel: tuple[float, float] | None = None
    person: DetectedObject | None = None


@dataclass(frozen=True)
class RoadUser:
    """A person or vehicle as last detected, and whether the driver has looked at it.

    The rest is about a person's present time in the path, which `visit` numbers. `seen_after_s`
    is from their entering it to the first look, and 0 for a look shortly before. `eyes_lost` says
    that the gaze was unknown for long enough to hide one.
    """

    detected: DetectedObject
    seen: bool = False
    is_present: bool = True  # or else the latest prediction lacks it
    visit: int | None = None
    seen_after_s: float | None = None
    missed: bool = False
    eyes_lost: bool = False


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
    road_users: tuple[RoadUser, ...] = ()
