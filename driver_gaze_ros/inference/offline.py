"""The live graph's work, done in one process on a recorded drive."""

from collections.abc import Iterator

from driver_gaze_ros.context import Fix, PatchStyle, Velocity
from driver_gaze_ros.drives.drive import Drive, Tick
from driver_gaze_ros.inference.backends import Backend, Outputs
from driver_gaze_ros.inference.camera import Camera
from driver_gaze_ros.inference.clocks import ClockOffset
from driver_gaze_ros.inference.feed import Feed, View
from driver_gaze_ros.inference.frame import Frame
from driver_gaze_ros.streets.road_map import RoadMap
from driver_gaze_ros.streets.tracker import Tracker

SENSORS = ("image", "camera_info", "fix", "velocity")  # all that a prediction may depend on


def views(
    drive: Drive, feed: Feed, road_map: RoadMap | None, every: int = 1
) -> Iterator[tuple[Frame | Tick, View]]:
    """Feed in the whole drive, pausing at the first frame and then at each `every`-th."""
    tracker = Tracker(road_map, feed.inputs.patch or PatchStyle())
    clocks, count = ClockOffset(), 0
    for arrival_s, reading in drive.events:
        match reading:
            case Fix():
                tracker.add_fix(reading)
                clocks.see_receiver(reading.stamp_s, arrival_s)
            case Velocity():
                tracker.add_velocity(reading)
            case Camera():
                feed.calibration = reading
            case Frame() | Tick():
                clocks.see_camera(reading.stamp_s, arrival_s)
                wanted, count = count % every == 0, count + 1
                patches = wanted and feed.inputs.patch is not None
                if context := tracker.context(reading.stamp_s - clocks.offset_s, patches=patches):
                    feed.add_context(context)
                view = feed.add_frame(reading, clocks.offset_s)
                if wanted:
                    yield reading, view


def answers(
    drive: Drive, feed: Feed, backend: Backend, road_map: RoadMap | None, every: int = 1
) -> Iterator[tuple[Frame | Tick, View, Outputs]]:
    """`views`, each with the network's outputs."""
    for frame, view in views(drive, feed, road_map, every):
        yield frame, view, feed.conclude(view, backend(feed.sample(view)))
