"""What a few seconds of listening showed, as plain values."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Fix, Velocity


class Endpoint(NamedTuple):
    node: str
    reliable: bool
    latched: bool  # transient local


class Link(NamedTuple):
    publishers: list[Endpoint]
    subscribers: list[Endpoint]


@dataclass
class Stream:
    topic: str
    times_s: list[tuple[float, float]] = field(default_factory=list)  # of arrival, and the stamp
    dropped: int = 0  # as the gaps in its stamps imply
    published: bool = False
    silence: str = ""  # why nothing would arrive, and the mend


@dataclass
class Observations:
    streams: dict[str, Stream] = field(default_factory=dict)  # by role
    images: list[Any] = field(default_factory=list)  # a few of the messages
    calibration: Camera | None = None
    readings: list[Fix | Velocity] = field(default_factory=list)  # the usable ones, as they came
    links: dict[str, Link] = field(default_factory=dict)  # by topic
    lacks_clock: bool = False  # simulated time is asked for, and nothing publishes it
    statuses: dict[str, str] = field(default_factory=dict)  # of our own nodes, by name
