"""The monitor node's work, done on a recorded drive."""

from collections.abc import Iterator
from dataclasses import replace

from driver_gaze_ros.drives.drive import Drive, Event, Gaze, Tick
from driver_gaze_ros.inference.backends import Backend
from driver_gaze_ros.inference.clocks import ClockOffset
from driver_gaze_ros.inference.feed import Feed, Outputs, View
from driver_gaze_ros.inference.frame import Frame
from driver_gaze_ros.inference.monitor.monitor import Monitor
from driver_gaze_ros.inference.monitor.verdict import Verdict
from driver_gaze_ros.inference.offline import SENSORS, answers
from driver_gaze_ros.streets.road_map import RoadMap

MONITORED = (*SENSORS, "gaze")  # all that a verdict may depend on


def monitored(
    drive: Drive, feed: Feed, backend: Backend, road_map: RoadMap | None, every: int = 1
) -> Iterator[tuple[Frame | Tick, View, Outputs, Verdict]]:
    """A verdict for the first frame and each `every`-th. Every gaze sample counts."""
    monitor = Monitor()
    drive = replace(drive, events=_overheard(drive.events, monitor))
    for frame, view, outputs in answers(drive, feed, backend, road_map, every):
        yield frame, view, outputs, monitor.update(frame.stamp_s, outputs["density"], view.camera)


def _overheard(events: Iterator[Event], monitor: Monitor) -> Iterator[Event]:
    """The same events, with the gaze among them also given to `monitor` on the camera's clock."""
    clocks = ClockOffset()
    for arrival_s, reading in events:
        match reading:
            case Gaze():
                clocks.see_receiver(reading.stamp_s, arrival_s)
                monitor.add_gaze(replace(reading, stamp_s=reading.stamp_s + clocks.offset_s))
            case Frame() | Tick():
                clocks.see_camera(reading.stamp_s, arrival_s)
        yield arrival_s, reading
