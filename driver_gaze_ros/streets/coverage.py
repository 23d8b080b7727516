"""Whether a map is the right one for a drive."""

from collections.abc import Iterable

import numpy as np

from driver_gaze_ros.core.context import Fix
from driver_gaze_ros.streets.gnss import is_usable
from driver_gaze_ros.streets.matcher import SEARCH_RADIUS_M
from driver_gaze_ros.streets.projection import EARTH, call_pyproj
from driver_gaze_ros.streets.road_map import RoadMap

TOLERATED_SHARE = 0.2  # drives begin and end in car parks and yards
_SAMPLES = 2000


def coverage_warning(road_map: RoadMap, fixes: Iterable[Fix]) -> str | None:
    """What to tell a user if much of the drive is far from every road."""
    places = np.array([(fix.lat, fix.lon) for fix in fixes if is_usable(fix)])
    if not len(places):
        return "The drive has no usable GPS fix, so the map is not used."
    stride = len(places) // _SAMPLES + 1
    lat, lon = places[::stride].T
    xy_m = np.column_stack(road_map.projection.to_metres(lat, lon))
    road_lat, road_lon = road_map.projection.to_degrees(*road_map.roads.nearest(xy_m).T)
    # Along the Earth, because the map's plane stretches what is far away.
    _, _, distances_m = call_pyproj(EARTH.inv, lon, lat, road_lon, road_lat)
    share = (distances_m > SEARCH_RADIUS_M).mean()
    if share <= TOLERATED_SHARE:
        return None
    advice = "Get the drive's own area with 'driver-gaze map fetch'."
    if share < 1:
        return f"The map has no road near {share:.0%} of the drive's fixes. {advice}"
    best = distances_m.argmin()
    return (
        f"The map has no road near the drive: the nearest is {distances_m.min() / 1000:,.1f} km "
        f"from latitude {lat[best]:.4f}, longitude {lon[best]:.4f}. {advice}"
    )
