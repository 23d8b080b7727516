"""A drive from any source, as one stream of sensor readings."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import merge
from operator import itemgetter
from pathlib import Path

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Fix, Floats, Pixels, Signal
from driver_gaze_ros.core.frame import Frame, FrameInfo
from driver_gaze_ros.core.gaze import Gaze
from driver_gaze_ros.core.objects import DetectionArray

UNDATED_START_S = 1_000_000_000.0  # ROS reads a stamp of zero as "none"
# Hidden files do not match: macOS leaves "._" copies on memory cards.
BAG_FILE = re.compile(r"(?i)[^.].*\.(?P<format>mcap|db3|bag)(?:\.active|(?P<zstd>\.zstd?))?")


@dataclass(frozen=True)
class Labels:
    """Annotations that hold for the frames from this stamp until the next labels."""

    stamp_s: float
    values: dict[str, str]


@dataclass(frozen=True, eq=False)
class Fixations:
    """One frame's ground truth as points (n, 2) in camera pixels."""

    stamp_s: float
    points: Floats


@dataclass(frozen=True, eq=False)
class TruthMap:
    """One frame's ground truth as a grey PNG that spans the frame."""

    stamp_s: float
    png: Pixels


@dataclass(frozen=True, eq=False)
class ClassMap:
    """How a bag holds a `LabelledFrame`'s labels: just before the image, with its stamp."""

    stamp_s: float
    png: Pixels


Annotation = Labels | Fixations | TruthMap | ClassMap
Stamped = Frame | FrameInfo | Fix | Signal | Gaze | DetectionArray | Annotation
Reading = Stamped | Camera
Event = tuple[float, Reading]  # with the time at which it arrived


@dataclass(frozen=True)
class Drive:
    """`events` come in order of arrival and can be read once. `notes` say where they are from."""

    events: Iterator[Event]
    frame_count: int | None = None
    notes: dict[str, str] = field(default_factory=dict)
    has_pixels: bool = True  # or else its frames are `FrameInfo`s
    warnings: list[str] = field(default_factory=list)  # complete once the events are read


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() or bool(bag_files(path))
    return bool(BAG_FILE.fullmatch(path.name))


def bag_files(folder: Path) -> list[Path]:
    return [file for file in folder.iterdir() if BAG_FILE.fullmatch(file.name) and file.is_file()]


def interleave(
    frames: Iterable[Stamped], *sensors: Iterable[Stamped], camera: Camera | None = None
) -> Iterator[Event]:
    """Merge streams by stamp. On a tie the frame comes last, so that it sees the others."""
    streams = [((item.stamp_s, item) for item in stream) for stream in (*sensors, frames)]
    for stamp_s, reading in merge(*streams, key=itemgetter(0)):
        if camera and isinstance(reading, Frame | FrameInfo):
            yield stamp_s, camera
        yield stamp_s, reading
