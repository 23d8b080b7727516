"""The monitor node's work, done on a recorded drive."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from driver_gaze_ros.drives.drive import Drive, Event, Gaze, Tick
from driver_gaze_ros.inference.backends import Backend, Outputs
from driver_gaze_ros.inference.feed import Feed, View
from driver_gaze_ros.inference.frame import Frame
from driver_gaze_ros.inference.monitor.clock import GazeClock
from driver_gaze_ros.inference.monitor.monitor import Monitor
from driver_gaze_ros.inference.monitor.verdict import Verdict
from driver_gaze_ros.inference.offline import SENSORS, answers
from driver_gaze_ros.streets.road_map import RoadMap

MONITORED = (*SENSORS, "gaze")  # all that a verdict may depend on


def monitored(
    drive: Drive,
    feed: Feed,
    backend: Backend,
    road_map: RoadMap | None,
    every: int = 1,
    on_verdict: Callable[[Verdict], None] = lambda verdict: None,
) -> Iterator[tuple[Frame | Tick, View, Outputs, Verdict]]:
    """The first frame and each `every`-th. The frames between are judged too, by the last density,
    and `on_verdict` is told of them all."""
    monitor, clock = Monitor(), GazeClock()
    answered: Frame | Tick | None = None

    def overheard() -> Iterator[Event]:
        for arrival_s, reading in drive.events:
            yield arrival_s, reading
            match reading:
                case Gaze():
                    monitor.add_gaze(clock.restamped(reading))
                case Frame() | Tick():
                    clock.see_frame(reading.stamp_s, arrival_s)
                    if reading is not answered:
                        on_verdict(monitor.advance(reading.stamp_s))

    heard = replace(drive, events=overheard())
    for answered, view, outputs in answers(heard, feed, backend, road_map, every):
        verdict = monitor.update(answered.stamp_s, outputs["density"], view.camera)
        on_verdict(verdict)
        yield answered, view, outputs, verdict
