"""The map in memory: roads to drive on, other ways to draw, and an index over each."""

from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.streets.projection import Projection

# A road runs between two nodes, and meets other roads nowhere else.
ROAD_FIELDS = np.dtype([("nodes", "<i4", 2), ("rank", "i1"), ("one_way", "?"), ("roundabout", "?")])


class Lines:
    """Polylines laid end to end: line i is `xy_m[starts[i]:starts[i + 1]]`, of shape (N, 2)."""

    def __init__(self, xy_m: Floats, starts: NDArray[np.integer]) -> None:
        self.xy_m, self.starts = xy_m, starts
        owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        self.shapes = np.asarray(shapely.linestrings(xy_m, indices=owners))
        self._index = shapely.STRtree(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, line: int) -> Floats:
        return self.xy_m[self.starts[line] : self.starts[line + 1]]

    @property
    def length_m(self) -> float:
        return float(shapely.length(self.shapes).sum())

    def near(self, point: shapely.Point, radius_m: float) -> NDArray[np.integer]:
        """The numbers of the lines that come within the radius."""
        return np.sort(self._index.query(point, "dwithin", radius_m))

    def nearest(self, xy_m: Floats) -> Floats:
        """For each of some points (N, 2), the nearest one on any line."""
        points = shapely.points(xy_m)
        links = shapely.shortest_line(self.shapes[self._index.nearest(points)], points)
        return shapely.get_coordinates(links)[::2]


class RoadMap:
    """`roads[i]` has the `ROAD_FIELDS` in `road_table[i]`. Cars do not use `other_ways`."""

    def __init__(
        self, projection: Projection, roads: Lines, road_table: NDArray[np.void], other_ways: Lines
    ) -> None:
        self.projection = projection
        self.roads = roads
        self.road_table = road_table
        self.other_ways = other_ways

    def polylines_near(
        self, east_m: float, north_m: float, radius_m: float, *, all_ways: bool = False
    ) -> list[Floats]:
        """The drivable roads, or all ways, that come within the radius. Each is (N, 2)."""
        centre = shapely.Point(east_m, north_m)
        layers = (self.roads, self.other_ways) if all_ways else (self.roads,)
        return [layer[line] for layer in layers for line in layer.near(centre, radius_m)]

    def covers(self, east_m: float, north_m: float) -> bool:
        """Whether a point is within the rectangle that the roads span."""
        (west, south), (east, north) = self._corners_m
        return bool(west <= east_m <= east and south <= north_m <= north)

    @cached_property
    def _corners_m(self) -> tuple[Floats, Floats]:
        return self.roads.xy_m.min(axis=0), self.roads.xy_m.max(axis=0)
