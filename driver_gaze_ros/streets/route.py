"""The likeliest way on from a matched road, and the junctions along it."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from driver_gaze_ros.core.context import ROAD_AHEAD_LENGTH_M, Floats
from driver_gaze_ros.streets.geometry import Polyline, turn_rad
from driver_gaze_ros.streets.graph import BEARING_SPAN_M, Edge, RoadGraph

REACH_M = ROAD_AHEAD_LENGTH_M + 200.0  # the vehicle moves on while it waits for the next fix
LOOK_AHEAD_M = 30.0
MAX_LOOK_AHEAD_EDGES = 4
MAX_EDGES = 80
ROUNDABOUT_SPAN_M = 60.0  # entries and exits curve, so their direction shows only from afar

# A choice is scored in radians of turning.
RANK_COST_RAD = 0.2
DEAD_END_COST_RAD = 0.5
RING_COST_RAD_PER_M = 0.005


class Route(NamedTuple):
    """The road behind and ahead as one line, and the junctions on it."""

    line: Polyline
    start_m: float  # where on the line the matched edge begins
    junctions: Floats  # (M, 3): distance along the line, roads on the left, roads on the right


def plan_route(graph: RoadGraph, trail: tuple[int, ...]) -> Route:
    """Extend the edges driven, of which the last is the present one."""
    path, ahead_m = list(trail), 0.0
    while ahead_m < REACH_M and len(path) < MAX_EDGES and (step := _next_edges(graph, path)):
        path += step
        ahead_m += _length_m(graph, step)

    start_m = along_m = _length_m(graph, trail[:-1])
    junctions = []
    for arriving, leaving in pairwise(path[len(trail) - 1 :]):
        along_m += graph.edge(arriving).line.length_m
        if any(sides := _side_roads(graph, arriving, leaving)):
            junctions.append((along_m, *sides))
    return Route(_line(graph, path), start_m, np.array(junctions).reshape(-1, 3))


def _side_roads(graph: RoadGraph, arriving: int, leaving: int) -> tuple[int, int]:
    """How many other roads meet a junction on the left of the way through it, and on the right."""
    before, onward = graph.edge(arriving), graph.edge(leaving).entry
    others = [graph.edge(number).entry for number in before.branches if number != leaving]
    # Turning counter-clockwise from the way on, the left side ends at the way back.
    back_rad = turn_rad(onward, -before.exit) % math.tau
    left = sum(turn_rad(onward, other) % math.tau < back_rad for other in others)
    return left, len(others) - left


def _next_edges(graph: RoadGraph, path: list[int]) -> Sequence[int]:
    """One edge, or several to get round a roundabout, or none at a dead end."""
    here = graph.edge(path[-1])
    if here.roundabout and (way_out := _leave_roundabout(graph, path)):
        return way_out
    if len(here.onward) < 2:
        return here.onward
    heading = _arrival(graph, path)

    def cost_rad(branch: tuple[int, ...]) -> float:
        line = _line(graph, branch)
        is_stub = line.length_m < LOOK_AHEAD_M and not graph.edge(branch[-1]).onward
        return (
            abs(turn_rad(heading, line.chord(0.0, BEARING_SPAN_M)))
            + _rank_cost_rad(here, graph.edge(branch[0]))
            + DEAD_END_COST_RAD * is_stub
        )

    branches = (branch for number in here.onward for branch in _branches(graph, (number,)))
    return min(branches, key=cost_rad)[:1]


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
    entered = len(path)
    while entered > 1 and graph.edge(path[entered - 1]).roundabout:
        entered -= 1
    approach = graph.edge(path[entered - 1])
    heading = _arrival(graph, path[:entered], ROUNDABOUT_SPAN_M)

    ring, exits = [path[-1]], []
    while True:
        onward = {number: graph.edge(number) for number in graph.edge(ring[-1]).onward}
        for number, edge in onward.items():
            if not edge.roundabout:
                cost_rad = (
                    abs(turn_rad(heading, edge.line.chord(0.0, ROUNDABOUT_SPAN_M)))
                    + _rank_cost_rad(approach, edge)
                    + RING_COST_RAD_PER_M * _length_m(graph, ring[1:])
                )
                exits.append((cost_rad, [*ring[1:], number]))
        around = [number for number, edge in onward.items() if edge.roundabout]
        if not around or around[0] in ring:
            return min(exits)[1] if exits else ()
        ring.append(around[0])


def _rank_cost_rad(before: Edge, after: Edge) -> float:
    """Drivers seldom leave for a lesser road, and a little more often for a greater one."""
    return RANK_COST_RAD * max(after.rank - before.rank, (before.rank - after.rank) / 4)


def _arrival(graph: RoadGraph, path: list[int], span_m: float = BEARING_SPAN_M) -> complex:
    """The direction of a path's last stretch."""
    line = _line(graph, path[-3:])
    return line.chord(line.length_m - span_m, line.length_m)


def _line(graph: RoadGraph, path: Sequence[int]) -> Polyline:
    first, *rest = (graph.edge(number).line for number in path)
    if not rest:
        return first
    return Polyline(np.concatenate([first.points, *(line.points[1:] for line in rest)]))


def _length_m(graph: RoadGraph, path: Sequence[int]) -> float:
    return sum(graph.edge(number).line.length_m for number in path)
