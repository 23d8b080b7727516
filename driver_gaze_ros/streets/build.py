"""Compiling ways into a road map."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from driver_gaze_ros.core.errors import MapError
from driver_gaze_ros.streets.projection import Projection
from driver_gaze_ros.streets.road_map import ROAD_FIELDS, Lines, RoadMap
from driver_gaze_ros.streets.ways import Node, Way

# The matcher weighs one point on each road, so the legs of a hairpin must be separate roads.
MAX_ROAD_SEGMENTS = 12


def build_map(ways: Iterable[Way]) -> RoadMap:
    ways = [way for way in ways if len(way.nodes) > 1]
    drivable = [way for way in ways if way.rank is not None]
    if not drivable:
        raise MapError("it holds no road for cars")
    uses = Counter(node.id for way in drivable for node in way.nodes)
    roads = [way._replace(nodes=part) for way in drivable for part in _split(way.nodes, uses)]

    numbers: dict[Hashable, int] = {}
    table = [
        (
            [numbers.setdefault(road.nodes[end].id, len(numbers)) for end in (0, -1)],
            road.rank,
            road.one_way,
            road.roundabout,
        )
        for road in roads
    ]
    projection = Projection.around(*_degrees(roads))
    return RoadMap(
        projection,
        _lines(roads, projection),
        np.array(table, ROAD_FIELDS),
        _lines([way for way in ways if way.rank is None], projection),
    )


def _split(nodes: Sequence[Node], uses: Counter[Hashable]) -> Iterator[Sequence[Node]]:
    """Cut a way at every junction."""
    start = 0
    for end in range(1, len(nodes)):
        if uses[nodes[end].id] > 1 or end - start == MAX_ROAD_SEGMENTS or end == len(nodes) - 1:
            if end - start > 1 or nodes[start].id != nodes[end].id:
                yield nodes[start : end + 1]
            start = end


def _degrees(ways: Sequence[Way]) -> np.ndarray:
    """(2, N): the latitudes and longitudes of all nodes."""
    return np.array([(node.lat, node.lon) for way in ways for node in way.nodes]).reshape(-1, 2).T


def _lines(ways: Sequence[Way], projection: Projection) -> Lines:
    xy_m = np.column_stack(projection.to_metres(*_degrees(ways)))
    return Lines(xy_m, np.cumsum([0, *(len(way.nodes) for way in ways)]))
