"""The street plan: a route across a crooked lattice, and the streets around that route."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.drives.synthetic.curves import bearing, link, offset, section, unit

Cell = tuple[int, int]

BLOCK_M = 88.0
LANE_M = 3.2
RING_M = 11.0  # the radius that cars drive on a roundabout
STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))
# Seed 0 is the demo, so it opens with a left turn, a roundabout and a right turn.
DEMO_ROUTE = [(-1, 0), (0, 0), (1, 0), (1, 1), (1, 2), (2, 2)]
DEMO_ROUNDABOUT = (1, 1)


@dataclass(frozen=True, eq=False)
class Street:
    ends: tuple[Cell, Cell]
    centre: Floats
    highway: str

    @property
    def has_parking(self) -> bool:
        return self.highway != "residential"

    @property
    def half_width_m(self) -> float:
        return LANE_M + (2.2 if self.has_parking else 0.6)


def around(cell: Cell) -> list[Cell]:
    return [(cell[0] + i, cell[1] + j) for i, j in STEPS]


class Town:
    """A route of `blocks` streets. Without `side_streets` each of its turns is a plain bend."""

    def __init__(self, seed: int, blocks: int, side_streets: bool) -> None:
        self.seed = seed
        self.yaw_rad = self.rng("yaw").uniform(-np.pi, np.pi)
        self.route = self._walk(blocks)
        pairs = {(min(pair), max(pair)) for pair in pairwise(self.route)}
        if side_streets:
            near = {other for cell in self.route for other in around(cell)}
            others = {(min(a, b), max(a, b)) for a in near for b in around(a)}
            pairs |= {(a, b) for a, b in others if self.rng("street", *a, *b).random() < 0.85}
        self.streets = {pair: self._street(*pair) for pair in sorted(pairs)}
        self.neighbours: dict[Cell, list[Cell]] = {}
        for a, b in self.streets:
            self.neighbours.setdefault(a, []).append(b)
            self.neighbours.setdefault(b, []).append(a)
        self.roundabouts = [cell for cell in self.neighbours if self._has_roundabout(cell)]

    def rng(self, purpose: str, *place: int) -> np.random.Generator:
        """Chance tied to a purpose and a place, so that a longer drive finds the same town."""
        return np.random.default_rng([self.seed, *purpose.encode(), *(n % 2**16 for n in place)])

    def position(self, cell: Cell) -> Floats:
        x, y = BLOCK_M * np.array(cell) + self.rng("node", *cell).uniform(-9, 9, 2)
        return x * unit(self.yaw_rad) + y * unit(self.yaw_rad + np.pi / 2)

    def clearance_m(self, cell: Cell) -> float:
        """How far from its middle a junction reaches into its streets."""
        return RING_M + 11.0 if cell in self.roundabouts else 12.0

    def between(self, a: Cell, b: Cell, margin_m: float = 0.0, step_m: float = 2.0) -> Floats:
        """The centre line from `a` to `b`, stopping `margin_m` short of both junctions."""
        centre = self.streets[a, b].centre if a < b else self.streets[b, a].centre[::-1]
        head_m, tail_m = self.clearance_m(a) + margin_m, self.clearance_m(b) + margin_m
        return section(centre, head_m, tail_m, step_m)

    def lane(self, cells: list[Cell]) -> Floats:
        """The line that a car follows through these junctions, keeping right."""
        legs = [offset(self.between(a, b), -LANE_M / 2) for a, b in pairwise(cells)]
        parts = [legs[0]]
        for cell, leg in zip(cells[1:-1], legs[1:], strict=True):
            if cell in self.roundabouts:
                middle = self.position(cell)
                enter, leave = bearing(parts[-1][-1] - middle), bearing(leg[0] - middle)
                sweep = float(leave - enter) % (2 * np.pi)
                merge = min(0.7, 0.48 * sweep)
                arc = middle + RING_M * unit(enter + np.linspace(merge, sweep - merge, 40))
                parts += [link(parts[-1], arc), arc]
            parts += [link(parts[-1], leg), leg]
        return np.concatenate(parts)

    def _walk(self, blocks: int) -> list[Cell]:
        rng = self.rng("route")
        route = list(DEMO_ROUTE if self.seed == 0 else DEMO_ROUTE[:2])
        while len(route) <= blocks:
            # A route that never steps back along the first axis cannot meet itself.
            ahead = [c for c in around(route[-1]) if c != route[-2] and c[0] >= route[-1][0]]
            route.append(ahead[rng.integers(len(ahead))])
        return route

    def _street(self, a: Cell, b: Cell) -> Street:
        start, end = self.position(a), self.position(b)
        t = np.linspace(0, 1, 17)[:, None]
        bow = self.rng("bow", *a, *b).uniform(-3, 3) * unit(bearing(end - start) + np.pi / 2)
        axis = int(a[0] == b[0])
        highway = self.rng("class", axis, a[1 - axis]).choice(
            ["secondary", "tertiary", "residential"]
        )
        centre = start + t * (end - start) + np.sin(np.pi * t) ** 2 * bow
        return Street((a, b), centre, str(highway))

    def _has_roundabout(self, cell: Cell) -> bool:
        if len(self.neighbours[cell]) < 3:
            return False
        if self.seed == 0 and cell in DEMO_ROUTE:
            return cell == DEMO_ROUNDABOUT
        return sum(cell) % 2 == 0 and self.rng("roundabout", *cell).random() < 0.4
