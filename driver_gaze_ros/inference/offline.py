"""The live graph's work, done in one process on a recorded drive."""

from collections.abc import Iterator

from driver_gaze_ros.context import Fix, PatchStyle, Velocity
from driver_gaze_ros.drives.drive import Drive
from driver_gaze_ros.inference.clocks import ClockOffset
from driver_gaze_ros.inference.feed import Feed, Sample
from driver_gaze_ros.inference.frame import Frame
from driver_gaze_ros.streets.road_map import RoadMap
from driver_gaze_ros.streets.tracker import Tracker


def samples(drive: Drive, feed: Feed, road_map: RoadMap | None) -> Iterator[tuple[Frame, Sample]]:
    """Each frame with the network's inputs for it, from what had arrived by then."""
    tracker = Tracker(road_map, feed.inputs.patch or PatchStyle())
    clocks = ClockOffset()
    for arrival_s, reading in drive.events:
        match reading:
            case Fix():
                tracker.add_fix(reading)
                clocks.see_receiver(reading.stamp_s, arrival_s)
            case Velocity():
                tracker.add_velocity(reading)
            case Frame():
                clocks.see_camera(reading.stamp_s, arrival_s)
                stamp_s = reading.stamp_s - clocks.offset_s
                if context := tracker.context(stamp_s, patches=feed.inputs.patch is not None):
                    feed.add_context(context)
                yield reading, feed.sample(reading, clocks.offset_s)
