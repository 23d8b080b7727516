"""Road users: the people and vehicles in a frame."""

from dataclasses import dataclass

CLASS_NAMES = ("person", "vehicle")
PERSON, VEHICLE = 0, 1
# The names of a `DetectedObject`'s values, in order, in `objects.csv` and on the objects topic.
OBJECT_FIELDS = ("id", "class", "u", "v", "width", "height", "score", "share", "in_path")


@dataclass(frozen=True)
class DetectedObject:
    """A person or vehicle. The box is its centre and size in the frame's pixels.

    `id` stays the same from frame to frame. `class_name` is `person` (riders too) or `vehicle`.
    `share` is its fraction of the density.
    """

    id: int
    class_name: str
    u: float
    v: float
    width: float
    height: float
    score: float
    share: float
    in_path: bool
