"""Playing a recorded drive through the predictor and the monitor."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Fix, PatchStyle, Velocity
from driver_gaze_ros.core.frame import Frame, FrameInfo
from driver_gaze_ros.core.gaze import Gaze
from driver_gaze_ros.core.timing import ClockOffset
from driver_gaze_ros.drives.drive import Drive, Event
from driver_gaze_ros.inference.backends import Backend, Outputs
from driver_gaze_ros.inference.preprocessor import FrameState, Preprocessor
from driver_gaze_ros.monitor.monitor import GazeClock, Monitor
from driver_gaze_ros.monitor.state import MonitorState
from driver_gaze_ros.streets.coverage import coverage_warning
from driver_gaze_ros.streets.estimate import STALE_S
from driver_gaze_ros.streets.road_map import RoadMap
from driver_gaze_ros.streets.tracker import Tracker

SENSORS = ("image", "camera_info", "fix", "velocity")  # all that a prediction may depend on

MONITORED = (*SENSORS, "gaze")  # all that a verdict may depend on

_SPACING_S = 0.5  # of the fixes that are kept


def views(
    drive: Drive, feed: Preprocessor, road_map: RoadMap | None, every: int = 1
) -> Iterator[tuple[Frame | FrameInfo, FrameState]]:
    """Preprocessor in the whole drive, pausing at the first frame and then at each `every`-th."""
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
            case Frame() | FrameInfo():
                clocks.see_camera(reading.stamp_s, arrival_s)
                wanted, count = count % every == 0, count + 1
                patches = wanted and feed.inputs.patch is not None
                if context := tracker.context(reading.stamp_s - clocks.offset_s, patches=patches):
                    feed.add_context(context)
                view = feed.add_frame(reading, clocks.offset_s)
                if wanted:
                    yield reading, view


def answers(
    drive: Drive, feed: Preprocessor, backend: Backend, road_map: RoadMap | None, every: int = 1
) -> Iterator[tuple[Frame | FrameInfo, FrameState, Outputs]]:
    """`views`, each with the network's outputs."""
    for frame, view in views(drive, feed, road_map, every):
        yield frame, view, feed.conclude(view, backend(feed.sample(view)))


def monitored(
    drive: Drive,
    feed: Preprocessor,
    backend: Backend,
    road_map: RoadMap | None,
    every: int = 1,
    on_verdict: Callable[[MonitorState], None] = lambda verdict: None,
) -> Iterator[tuple[Frame | FrameInfo, FrameState, Outputs, MonitorState]]:
    """The first frame and each `every`-th. The frames between are judged too, by the last density,
    and `on_verdict` is told of them all."""
    monitor, clock = Monitor(), GazeClock()
    answered: Frame | FrameInfo | None = None

    def overheard() -> Iterator[Event]:
        for arrival_s, reading in drive.events:
            yield arrival_s, reading
            match reading:
                case Gaze():
                    monitor.add_gaze(clock.restamped(reading))
                case Frame() | FrameInfo():
                    clock.see_frame(reading.stamp_s, arrival_s)
                    if reading is not answered:
                        on_verdict(monitor.advance(reading.stamp_s))

    heard = replace(drive, events=overheard())
    for answered, view, outputs in answers(heard, feed, backend, road_map, every):
        verdict = monitor.update(answered.stamp_s, outputs["density"], view.camera)
        on_verdict(verdict)
        yield answered, view, outputs, verdict


logger = logging.getLogger(__name__)


def with_gps_check(drive: Drive, road_map: RoadMap | None) -> Drive:
    """The same drive, which logs a warning at its end if one is due."""
    return replace(drive, events=_watched(drive.events, road_map))


def _watched(events: Iterator[Event], road_map: RoadMap | None) -> Iterator[Event]:
    fixes: list[tuple[float, Fix]] = []
    first_s, last_s = math.inf, -math.inf  # at which a frame arrived
    for arrival_s, reading in events:
        if isinstance(reading, Frame | FrameInfo):
            first_s, last_s = min(first_s, arrival_s), max(last_s, arrival_s)
        elif isinstance(reading, Fix) and not (fixes and arrival_s - fixes[-1][0] < _SPACING_S):
            fixes.append((arrival_s, reading))
        yield arrival_s, reading
    used = [fix for arrival_s, fix in fixes if first_s - STALE_S <= arrival_s <= last_s]
    if fixes and not used:
        logger.warning(
            "No GPS fix falls among the frames, so none was used. The fixes begin %+.1f s from "
            "the first frame; for a track, set --track-offset.",
            fixes[0][0] - first_s,
        )
    elif road_map and (warning := coverage_warning(road_map, used)):
        logger.warning(warning)
