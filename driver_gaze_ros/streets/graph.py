"""The roads as a directed graph, worked out only where the vehicle goes.

Edge 2·i runs along road i and edge 2·i + 1 against it, so `edge ^ 1` is the way back.
"""

import heapq
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from driver_gaze_ros.streets.geometry import Polyline, as_points, turn_rad
from driver_gaze_ros.streets.road_map import RoadMap

BEARING_SPAN_M = 15.0  # far enough to see past the flare of a junction
MAX_REACHED_EDGES = 400


class Edge(NamedTuple):
    line: Polyline
    entry: complex  # the direction in which it starts
    exit: complex  # and ends
    rank: int
    roundabout: bool
    branches: tuple[int, ...]  # the other edges that start at its end, legal or not
    onward: tuple[int, ...]  # those of them that a car may take


class Passage(NamedTuple):
    """The shortest drive from the end of one edge to the start of another."""

    length_m: float
    turning_rad: float  # summed over the junctions on the way
    edges: tuple[int, ...]  # those entered, up to and including the goal


class RoadGraph:
    def __init__(self, road_map: RoadMap) -> None:
        self.roads = road_map.roads
        self._table = road_map.road_table
        self._one_way = self._table["one_way"]
        self._tails = self._table["nodes"].ravel()
        self._by_tail = np.argsort(self._tails, kind="stable")
        self._first_of_tail = np.concatenate(([0], np.bincount(self._tails).cumsum()))
        self.edge = lru_cache(4096)(self._edge)
        self._reach = lru_cache(256)(self._search)

    def is_legal(self, edge: int) -> bool:
        return not (edge & 1 and self._one_way[edge >> 1])

    def passages(self, start: int, limit_m: float) -> dict[int, Passage]:
        """The edges that begin within about `limit_m` of the end of `start`."""
        # Rounding the limit up lets successive fixes share one search.
        return self._reach(start, 2 ** math.ceil(math.log2(max(limit_m, 64))))

    def _edge(self, edge: int) -> Edge:
        road, points = self._table[edge >> 1], as_points(self.roads[edge >> 1])
        line = Polyline(points[::-1] if edge & 1 else points)
        head = self._tails[edge ^ 1]
        leaving = self._by_tail[self._first_of_tail[head] : self._first_of_tail[head + 1]]
        branches = tuple(other for other in leaving.tolist() if other != edge ^ 1)
        return Edge(
            line=line,
            entry=line.chord(0.0, BEARING_SPAN_M),
            exit=line.chord(line.length_m - BEARING_SPAN_M, line.length_m),
            rank=int(road["rank"]),
            roundabout=bool(road["roundabout"]),
            branches=branches,
            onward=tuple(filter(self.is_legal, branches)),
        )

    def _search(self, start: int, limit_m: float) -> dict[int, Passage]:
        """Dijkstra's search."""
        reached: dict[int, Passage] = {}
        frontier = [Passage(0.0, 0.0, (start,))]  # here, lengths run to the end of the last edge
        while frontier and len(reached) < MAX_REACHED_EDGES:
            length_m, turning_rad, edges = heapq.heappop(frontier)
            if length_m > limit_m:
                break
            last = self.edge(edges[-1])
            for number in last.onward:
                if number not in reached:
                    edge = self.edge(number)
                    turned_rad = turning_rad + abs(turn_rad(last.exit, edge.entry))
                    path = (*edges, number)
                    reached[number] = Passage(length_m, turned_rad, path[1:])
                    heapq.heappush(
                        frontier, Passage(length_m + edge.line.length_m, turned_rad, path)
                    )
        return reached
