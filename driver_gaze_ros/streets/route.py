"""The likeliest way on from a matched road, and the junctions along it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from driver_gaze_ros.context import ROAD_AHEAD_LENGTH_M
from driver_gaze_ros.streets.geometry import Points, Polyline, turn_rad
from driver_gaze_ros.streets.graph import BEARING_SPAN_M, RoadGraph

REACH_M = ROAD_AHEAD_LENGTH_M + 200.0  # the vehicle moves on while it waits for the next fix
LOOK_AHEAD_M = 30.0
MAX_LOOK_AHEAD_EDGES = 4

# A choice is scored in radians of turning.
RANK_COST_RAD = 0.2
DEAD_END_COST_RAD = 0.5
RING_COST_RAD_PER_M = 0.005


class Route(NamedTuple):
    """The road behind and ahead as one line, and the junctions on it."""

    line: Polyline
    start_m: float  # where on the line the matched edge begins
    junctions: np.ndarray  # (M, 3): distance along the line, roads on the left, roads on the right


def plan_route(graph: RoadGraph, trail: tuple[int, ...]) -> Route:
    """Extend the edges driven, of which the last is the present one."""
    path, ahead_m = list(trail), 0.0
    while ahead_m < REACH_M and (step := _next_edges(graph, path)):
        path += step
        ahead_m += _length_m(graph, step)

    edges = [graph.edge(number) for number in path]
    line = Polyline(_points(graph, path))
    ends_m = np.cumsum([edge.line.length_m for edge in edges]).tolist()
    junctions = []
    for index in range(len(trail) - 1, len(path) - 1):
        if side_roads := [other for other in edges[index].branches if other != path[index + 1]]:
            # Left is the wedge that opens counter-clockwise from the way on to the way back.
            onward, back = edges[index + 1].entry, -edges[index].exit
            left = sum(
                turn_rad(onward, graph.edge(other).entry) % math.tau
                < turn_rad(onward, back) % math.tau
                for other in side_roads
            )
            junctions.append((ends_m[index], left, len(side_roads) - left))
    return Route(line, _length_m(graph, trail[:-1]), np.array(junctions).reshape(-1, 3))


def _next_edges(graph: RoadGraph, path: list[int]) -> Sequence[int]:
    """One edge, or several to get round a roundabout. None at a dead end."""
    here = graph.edge(path[-1])
    if here.roundabout and (way_out := _leave_roundabout(graph, path)):
        return way_out
    onward = [number for number in here.onward if number not in path[-20:]]
    if len(onward) < 2:
        return onward
    behind = Polyline(_points(graph, path[-3:]))
    heading = behind.chord(behind.length_m - BEARING_SPAN_M, behind.length_m)

    def cost_rad(branch: tuple[int, ...]) -> float:
        line, first = Polyline(_points(graph, branch)), graph.edge(branch[0])
        near, far = line.chord(0, LOOK_AHEAD_M / 2), line.chord(LOOK_AHEAD_M / 2, LOOK_AHEAD_M)
        return (
            abs(turn_rad(heading, near))
            + FAR * abs(turn_rad(heading, far or near))
            + RANK_COST_RAD * max(first.rank - here.rank, (here.rank - first.rank) / 4)
            + DEAD_END_COST_RAD * (not graph.edge(branch[-1]).onward)
        )

    branches = (branch for number in onward for branch in _branches(graph, (number,)))
    return min(branches, key=cost_rad)[:1]


FAR = 0.5


def _branches(graph: RoadGraph, start: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Every way to drive `LOOK_AHEAD_M`: the first few metres of a road say little about it."""
    onward = graph.edge(start[-1]).onward
    if not onward or len(start) == MAX_LOOK_AHEAD_EDGES or _length_m(graph, start) > LOOK_AHEAD_M:
        yield start
    else:
        for number in onward:
            yield from _branches(graph, (*start, number))


def _leave_roundabout(graph: RoadGraph, path: list[int]) -> Sequence[int]:
    """Round the ring to the exit that best continues the road by which the vehicle came."""
    approach = graph.edge(
        next((number for number in reversed(path) if not graph.edge(number).roundabout), path[-1])
    )
    heading = approach.line.chord(approach.line.length_m - 2 * LOOK_AHEAD_M, approach.line.length_m)
    ring = [path[-1]]
    exits: list[tuple[float, list[int]]] = []
    for present in ring:  # which grows, until it closes
        for number in graph.edge(present).onward:
            edge = graph.edge(number)
            if not edge.roundabout:
                cost_rad = (
                    abs(turn_rad(heading, edge.line.chord(0, 2 * LOOK_AHEAD_M)))
                    + RANK_COST_RAD * max(edge.rank - approach.rank, 0)
                    + RING_COST_RAD_PER_M * _length_m(graph, ring[1:])
                )
                exits.append((cost_rad, [*ring[1:], number]))
        ring += [
            n for n in graph.edge(present).onward if graph.edge(n).roundabout and n not in ring
        ][:1]
    return min(exits)[1] if exits else ()


def _points(graph: RoadGraph, path: Sequence[int]) -> Points:
    first, *rest = (graph.edge(number).line.points for number in path)
    return np.concatenate([first, *(points[1:] for points in rest)])


def _length_m(graph: RoadGraph, path: Sequence[int]) -> float:
    return sum(graph.edge(number).line.length_m for number in path)
