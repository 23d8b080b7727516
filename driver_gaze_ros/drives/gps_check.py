"""Telling a user when a drive's GPS, or its map, was of no use to the frames."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace

from driver_gaze_ros.context import Fix
from driver_gaze_ros.drives.drive import Drive, Event, Tick
from driver_gaze_ros.inference.frame import Frame
from driver_gaze_ros.streets.coverage import coverage_warning
from driver_gaze_ros.streets.estimate import STALE_S
from driver_gaze_ros.streets.road_map import RoadMap

logger = logging.getLogger(__name__)

_SPACING_S = 0.5  # of the fixes that are kept


def with_gps_check(drive: Drive, road_map: RoadMap | None) -> Drive:
    """The same drive, which logs a warning at its end if one is due."""
    return replace(drive, events=_watched(drive.events, road_map))


def _watched(events: Iterator[Event], road_map: RoadMap | None) -> Iterator[Event]:
    fixes: list[tuple[float, Fix]] = []
    first_s, last_s = math.inf, -math.inf  # at which a frame arrived
    for arrival_s, reading in events:
        if isinstance(reading, Frame | Tick):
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
