"""A drive from any source, as one stream of what the sensors said."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import merge
from operator import itemgetter

from driver_gaze_ros.context import Fix, Velocity
from driver_gaze_ros.inference.camera import Camera
from driver_gaze_ros.inference.frame import Frame


@dataclass(frozen=True)
class Gaze:
    """Measured gaze in camera pixels.

    `code` is 0 for the scene, 1 a mirror, 2 the cabin, 3 a blink or saccade, 4 lost.
    """

    stamp_s: float
    u: float
    v: float
    code: int = 0


Reading = Frame | Camera | Fix | Velocity | Gaze
Event = tuple[float, Reading]  # with the time at which it arrived


@dataclass(frozen=True)
class Drive:
    """`events` come in order of arrival and can be read once. `notes` say where they are from."""

    events: Iterator[Event]
    frame_count: int | None = None
    notes: dict[str, str] = field(default_factory=dict)


def interleave(
    frames: Iterable[Frame], *sensors: Iterable[Fix | Velocity | Gaze], camera: Camera | None = None
) -> Iterator[Event]:
    """Merge streams by stamp. On a tie the frame comes last, so that it sees the others."""
    streams = [((item.stamp_s, item) for item in stream) for stream in (*sensors, frames)]
    for stamp_s, reading in merge(*streams, key=itemgetter(0)):
        if camera and isinstance(reading, Frame):
            yield stamp_s, camera
        yield stamp_s, reading
