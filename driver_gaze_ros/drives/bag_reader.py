"""Reading a ROS 2 or ROS 1 bag as a drive."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from driver_gaze_ros.drives import messages
from driver_gaze_ros.drives.drive import (
    ClassMap,
    Drive,
    Event,
    LabelledFrame,
    Reading,
    Tick,
    TruthMap,
    is_bag,
)
from driver_gaze_ros.drives.images import to_frame
from driver_gaze_ros.drives.topics import find_annotations, find_topics
from driver_gaze_ros.errors import InputError
from driver_gaze_ros.inference.frame import Frame

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1  # of the bags that we write
NOTE_PREFIX = "driver_gaze_ros."
_READERS: dict[str, Callable[[Any, float], Reading | None]] = {
    "image": to_frame,
    "camera_info": lambda message, _: messages.to_camera(message),
    "fix": messages.to_fix,
    "velocity": messages.to_velocity,
    "gaze": messages.to_gaze,
    "labels": messages.to_labels,
    "fixations": messages.to_fixations,
    "truth_map": lambda message, stamp_s: TruthMap(stamp_s, message.data),
    "classes": lambda message, stamp_s: ClassMap(stamp_s, message.data),
}


@cache
def typestore() -> Typestore:
    """The messages that we use have the same layout in every ROS 2 release."""
    return get_typestore(Stores.ROS2_HUMBLE)


class Bag:
    """A bag's sensor topics by role (see `topics.TYPES`). `chosen` names any that are ambiguous.

    Those of `topics.ANNOTATIONS` are kept apart, and read only when their role is asked for.
    """

    def __init__(self, path: Path, chosen: Mapping[str, str] | None = None) -> None:
        if not path.exists():
            raise InputError(f"There is no bag at {path}. Check the path.")
        if not is_bag(path):
            raise InputError(
                f"{path} is not a bag. Name a folder with a metadata.yaml, or an .mcap, .db3 or "
                ".bag file; `driver-gaze convert video` makes a bag from a video."
            )
        self.path = path
        with self._open() as reader:
            present = {
                _absolute(name): info for name, info in reader.topics.items() if info.msgcount
            }
        self._type_of = {name: info.msgtype for name, info in present.items()}
        self.topics = find_topics(self._type_of, chosen or {})
        self.annotations = find_annotations(self._type_of)
        self.types: dict[str, str] = {r: present[n].msgtype for r, n in self.topics.items()}
        self.counts: dict[str, int] = {r: present[n].msgcount for r, n in self.topics.items()}
        self.notes = self._read_notes()

    @property
    def name(self) -> str:
        """As checkpoints and results record it, without the path: "dreyeve/01", "monday"."""
        if "run" in self.notes:
            return f"{self.notes['source']}/{self.notes['run']}"
        return self.path.resolve().name

    @property
    def frame_role(self) -> str:
        """The role whose messages time the frames."""
        return "image" if "image" in self.topics else "camera_info"

    def require(self, role: str) -> None:
        if role not in self.topics:
            raise InputError(f"{self.path} has no {role} topic. Record one, or use another bag.")

    def serialised(
        self, roles: Collection[str] | None = None
    ) -> Iterator[tuple[float, str, bytes]]:
        """The time of recording, role and ROS 2 bytes of each message, in order."""
        names = self.topics | self.annotations
        role_of = {names[role]: role for role in roles or self.topics if role in names}
        with self._open() as reader:
            wanted = [c for c in reader.connections if _absolute(c.topic) in role_of]
            for connection, time_ns, data in reader.messages(wanted) if wanted else ():
                if isinstance(reader, rosbag1.Reader):
                    data = typestore().ros1_to_cdr(data, connection.msgtype)
                yield time_ns * 1e-9, role_of[_absolute(connection.topic)], bytes(data)

    def drive(self, roles: Collection[str] | None = None, *, pixels: bool = True) -> Drive:
        """A `Tick` stands for each frame if the bag has no images, or without `pixels`.

        Frames come with their class labels, if the bag has any.
        """
        events = self._events(roles, pixels)
        if pixels and "classes" in self.annotations:
            events = _labelled(self._events((*(roles or self.topics), "classes"), pixels))
        has_pixels = pixels and "image" in self.topics
        return Drive(events, self.counts.get(self.frame_role), self.notes, has_pixels)

    def _events(self, roles: Collection[str] | None, pixels: bool) -> Iterator[Event]:
        faults: list[InputError] = []
        types = {r: self._type_of[name] for r, name in (self.topics | self.annotations).items()}
        size: tuple[int, int] | None = None
        for arrival_s, role, data in self.serialised(roles):
            message: Any = typestore().deserialize_cdr(data, types[role])
            stamp_s = messages.stamp_of(message) or arrival_s
            try:
                if role == "image" and not pixels:
                    size = size or to_frame(message, stamp_s).size  # only the first is decoded
                    reading: Reading | None = Tick(stamp_s, size)
                else:
                    reading = _READERS[role](message, stamp_s)
            except InputError as fault:
                faults.append(fault.with_traceback(None))
                continue
            if reading is not None:
                yield arrival_s, reading
            if role == self.frame_role == "camera_info":
                yield arrival_s, Tick(stamp_s, (message.width, message.height))
        if faults and len(faults) == self.counts["image"]:
            raise faults[0]
        if faults:
            logger.warning("Left out %d unreadable images. %s", len(faults), faults[0])

    @contextmanager
    def _open(self) -> Iterator[Any]:
        kind = (
            rosbag1.Reader if self.path.suffix == ".bag" and self.path.is_file() else rosbag2.Reader
        )
        try:
            with kind(self.path) as reader:
                yield reader
        except (rosbag1.ReaderError, rosbag2.ReaderError) as error:
            raise InputError(
                f"{self.path} cannot be read as a bag: {error} If its recording was cut short, "
                "try `ros2 bag reindex` or `mcap recover`."
            ) from error

    def _read_notes(self) -> dict[str, str]:
        if not self.path.is_dir():
            return {}
        # This loader leaves every value as text, where others read a bare `no` as False.
        metadata = yaml.load((self.path / "metadata.yaml").read_bytes(), yaml.BaseLoader)
        custom = metadata["rosbag2_bagfile_information"].get("custom_data")
        if not isinstance(custom, dict):
            return {}
        notes = {k.removeprefix(NOTE_PREFIX): v for k, v in custom.items() if NOTE_PREFIX in k}
        if int(notes.pop("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise InputError(f"{self.path} is from a later release. Upgrade driver_gaze_ros.")
        return notes


def _labelled(events: Iterator[Event]) -> Iterator[Event]:
    """Join each class map to the frame that follows it."""
    latest = None
    for arrival_s, item in events:
        if isinstance(item, ClassMap):
            latest = item
            continue
        if isinstance(item, Frame) and latest and latest.stamp_s == item.stamp_s:
            item = LabelledFrame(item.stamp_s, item.pixels, item.to_rgb, classes_png=latest.png)
        yield arrival_s, item


def _absolute(topic: str) -> str:
    """ROS 1 recorded names as they were typed, sometimes without the slash."""
    return "/" + topic.lstrip("/")
