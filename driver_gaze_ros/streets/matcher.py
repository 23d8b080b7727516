"""Which road the vehicle is on: a hidden Markov model after Newson and Krumm (2009), run forward.

A state is a point on a directed road, or "off the roads". Costs are negative log likelihoods.
Two things are added to the paper's model. A receiver's error drifts slowly, so the offset from the
true road should hardly change between steps. And drivers go straight on more often than they turn.
"""

import math
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import shapely

from driver_gaze_ros.streets.geometry import as_points
from driver_gaze_ros.streets.graph import RoadGraph

SEARCH_RADIUS_M = 80.0
MAX_ROADS = 10
MAX_HYPOTHESES = 10
TRAIL_EDGES = 10

OFFSET_SCALE_M = 6.0  # of a fix from the middle of its road, with heavy tails
OFFSET_WEIGHT = 1.5
OFFSET_MEMORY_M = 20.0  # offsets closer together than this repeat the same evidence
SLIP_SCALE_M = 2.0  # of the disagreement between a step of the fixes and one along the roads
SLIP_SHARE = 0.1  # and its growth with the step's length
DRIFT_WEIGHT = 1.0
DETOUR_WEIGHT = 1.0
TURN_COST_PER_RAD = 1.0
U_TURN_COST = 5.0
OFF_ROAD_M = 50.0  # a road this far away explains the fixes no better than no road does
OFF_ROAD_SLIP = 1.0
SWITCH_COST = 6.0  # of leaving the roads or joining them


class Hypothesis(NamedTuple):
    cost: float
    trail: tuple[int, ...]  # the latest edges driven, ending with the present one
    along_m: float  # on the present edge
    offset: complex  # from there to the measured position


class Belief(NamedTuple):
    """What the positions so far say, likeliest hypothesis first."""

    position: complex
    hypotheses: list[Hypothesis]
    off_road_cost: float

    @property
    def best(self) -> Hypothesis | None:
        on_road = self.hypotheses and self.hypotheses[0].cost <= self.off_road_cost
        return self.hypotheses[0] if on_road else None


class _Candidate(NamedTuple):
    edge: int
    along_m: float
    offset: complex


def match(
    graph: RoadGraph, before: Belief | None, position: complex, *, reversing: bool = False
) -> Belief:
    """One step of the Viterbi algorithm."""
    if before is None:
        before, step_m, weight = Belief(position, [], 0.0), 0.0, 1.0
        joining_cost = 0.0
    else:
        step_m = abs(position - before.position)
        weight = min(1.0, step_m / OFFSET_MEMORY_M)
        joining_cost = before.off_road_cost + SWITCH_COST
    leaving_cost = min([before.off_road_cost, *(h.cost + SWITCH_COST for h in before.hypotheses)])
    off_road_cost = leaving_cost + weight * (_offset_cost(OFF_ROAD_M) + OFF_ROAD_SLIP)
    slip_scale_m = SLIP_SCALE_M + SLIP_SHARE * step_m

    hypotheses = []
    for new in _candidates(graph, position):
        cost, trail = joining_cost, (new.edge,)
        for old in before.hypotheses:
            drifted = old.cost + DRIFT_WEIGHT * abs(new.offset - old.offset) / slip_scale_m
            if drifted < cost and (drive := _drive(graph, old, new, step_m, reversing)):
                driven_m, turning_cost, new_trail = drive
                total = (
                    drifted + turning_cost + DETOUR_WEIGHT * abs(driven_m - step_m) / slip_scale_m
                )
                if total < cost:
                    cost, trail = total, new_trail
        cost += weight * _offset_cost(abs(new.offset))
        hypotheses.append(Hypothesis(cost, trail[-TRAIL_EDGES:], new.along_m, new.offset))

    hypotheses.sort(key=attrgetter("cost"))
    return Belief(position, hypotheses[:MAX_HYPOTHESES], off_road_cost)


def _offset_cost(distance_m: float) -> float:
    return OFFSET_WEIGHT * math.log1p((distance_m / OFFSET_SCALE_M) ** 2)


def _candidates(graph: RoadGraph, position: complex) -> list[_Candidate]:
    """The nearest point of each nearby road, once for each legal direction."""
    point = shapely.Point(position.real, position.imag)
    roads = graph.roads.near(point, SEARCH_RADIUS_M)
    distances_m = shapely.distance(graph.roads.shapes[roads], point)
    roads = roads[np.argsort(distances_m, kind="stable")[:MAX_ROADS]]
    shapes = graph.roads.shapes[roads]
    along_m = shapely.line_locate_point(shapes, point)
    feet = as_points(shapely.get_coordinates(shapely.line_interpolate_point(shapes, along_m)))
    columns = roads, along_m, shapely.length(shapes) - along_m, position - feet
    return [
        _Candidate(edge, edge_along_m, offset)
        for road, forward_m, backward_m, offset in zip(*(c.tolist() for c in columns), strict=True)
        for edge, edge_along_m in ((2 * road, forward_m), (2 * road + 1, backward_m))
        if graph.is_legal(edge)
    ]


def _drive(
    graph: RoadGraph, old: Hypothesis, new: _Candidate, step_m: float, reversing: bool
) -> tuple[float, float, tuple[int, ...]] | None:
    """The distance in the direction of travel, the cost of the turns, and the new trail."""
    edge = old.trail[-1]
    if new.edge == edge:
        return (new.along_m - old.along_m) * (-1 if reversing else 1), 0.0, old.trail
    if new.edge == edge ^ 1:
        back_m = new.along_m - (graph.edge(edge).line.length_m - old.along_m)
        return abs(back_m), U_TURN_COST, (new.edge,)

    # Backing from one place to another covers the road that leads from the second to the first.
    ends = (edge, old.along_m), (new.edge, new.along_m)
    (start, start_m), (goal, goal_m) = ends[::-1] if reversing else ends
    rest_m = graph.edge(start).line.length_m - start_m
    passage = graph.passages(start, 2 * step_m - rest_m).get(goal)
    if passage is None:
        return None
    trail = (new.edge,) if reversing else old.trail + passage.edges
    return rest_m + passage.length_m + goal_m, TURN_COST_PER_RAD * passage.turning_rad, trail
