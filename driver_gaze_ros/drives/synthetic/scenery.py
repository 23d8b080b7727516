"""What stands where: houses, trees, lamps, signs and parked cars along every street."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import shapely
from numpy.random import Generator

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.drives.synthetic import curves, models
from driver_gaze_ros.drives.synthetic.curves import bearing, unit
from driver_gaze_ros.drives.synthetic.ground import ISLAND_M, PAVEMENT_M
from driver_gaze_ros.drives.synthetic.mesh import Model, box, place
from driver_gaze_ros.drives.synthetic.textures import TREE_KINDS
from driver_gaze_ros.drives.synthetic.town import LANE_M, Cell, Street, Town


@dataclass(frozen=True, eq=False)
class Prop:
    """A thing on the ground. Most are never seen, so its model is left to be made when needed."""

    pose: Floats
    half_m: tuple[float, float]
    height_m: float
    make: Callable[[Generator], Model]
    wall_m: float = 0.0  # the height up to which it hides what is behind it

    @cached_property
    def footprint(self) -> Floats:
        return place(box(*self.half_m, 0), self.pose)[:, :2]


def car(pose: Floats) -> Prop:
    return Prop(pose, (2.2, 0.9), 1.7, models.car)


def furnish(town: Town, road: shapely.Polygon) -> list[Prop]:
    props: list[Prop] = []
    lots: list[Prop] = []
    for cell in town.roundabouts:
        middle, make = town.position(cell), partial(models.island, radius_m=ISLAND_M - 1.2)
        props.append(Prop(np.append(middle, 0), (4.8, 4.8), 11.0, make))
        for arm in town.neighbours[cell]:
            yaw = bearing(middle - town.position(arm))
            props.append(_sign(np.append(middle - (ISLAND_M - 0.7) * unit(yaw), yaw), "keep_right"))
    for (a, b), street in town.streets.items():
        for start, end in ((a, b), (b, a)):
            rng = town.rng("side", *start, *end)
            props += _kerbside(town, street, start, end, rng)
            lots += _frontage(street, street.centre if start == a else street.centre[::-1], rng)
    # Streets compete for their corners: a lot is kept if it is clear of pavements and earlier lots.
    shapes = shapely.polygons([lot.footprint for lot in lots])
    paved = road.buffer(PAVEMENT_M - 0.4)
    shapely.prepare(paved)
    kept = ~shapely.intersects(paved, shapes)
    for later, earlier in shapely.STRtree(shapes).query(shapes, "intersects").T:
        if earlier < later and kept[earlier]:
            kept[later] = False
    return props + [lot for lot, keep in zip(lots, kept, strict=True) if keep]


def _beside(line: Floats, right_m: float, along_m: float) -> Floats:
    """A pose to the right of a line, with its -y toward the line."""
    poses = np.column_stack([curves.offset(line, -right_m), curves.headings(line) + np.pi])
    return curves.interpolate(along_m, curves.lengths(line), poses)


def _tree(pose: Floats, rng: Generator, height_m: float) -> Prop:
    make = partial(models.tree, height_m=height_m, sprite=int(rng.integers(TREE_KINDS)) + 1)
    return Prop(pose, (0.25 * height_m, 0.25 * height_m), height_m, make)


def _sign(pose: Floats, kind: str) -> Prop:
    return Prop(pose, (0.1, 0.4), 3.1, partial(models.sign, kind=kind))


def _frontage(street: Street, line: Floats, rng: Generator) -> Iterator[Prop]:
    """A terrace on the pavement, or houses in gardens, along the right of the line."""
    gardens = rng.random() < (0.25 if street.has_parking else 0.65)
    front_m = street.half_width_m + PAVEMENT_M + 3.5 * gardens
    along_m, length_m = rng.uniform(-4, 4) + 9, curves.lengths(line)[-1]
    while along_m < length_m:
        half_x, half_y = rng.uniform(4.2, 7.0), rng.uniform(4.5, 6.0)
        wall_m = 0.6 + models.STOREY_M * int(rng.integers(2, 4 if gardens else 5))
        if rng.random() < (0.3 if gardens else 0.06):
            half_x = 3.5
            yield _tree(_beside(line, front_m + 2.5, along_m + half_x), rng, rng.uniform(8, 12))
        else:
            pose = _beside(line, front_m + half_y + rng.uniform(0, 0.5), along_m + half_x)
            make = partial(models.house, half_x_m=half_x, half_y_m=half_y, height_m=wall_m)
            yield Prop(pose, (half_x, half_y), wall_m + models.ROOF_M + 1, make, wall_m)
        along_m += 2 * half_x + (2.5 if gardens else 0.5)
    for along_m in (16.0, length_m / 2, length_m - 16):  # back gardens
        yield _tree(_beside(line, rng.uniform(24, 34), along_m), rng, rng.uniform(9, 14))


def _kerbside(town: Town, street: Street, start: Cell, end: Cell, rng: Generator) -> Iterator[Prop]:
    line = town.between(start, end)
    length_m, kerb_m = curves.lengths(line)[-1], street.half_width_m
    about = np.array([0, 0, np.pi])
    avenue = rng.random() < 0.55
    for k, along_m in enumerate(np.arange(rng.uniform(4, 9), length_m - 8, 11.0)):
        pose = _beside(line, kerb_m + 0.7, along_m)
        if k % 3 == 0:
            yield Prop(pose, (0.1, 0.1), 7.1, models.lamp)
        elif avenue:
            yield _tree(pose, rng, rng.uniform(6.0, 8.0))
    if len(town.neighbours[end]) > 2:
        kind = "give_way" if end in town.roundabouts else "crossing"
        yield _sign(_beside(line, kerb_m + 0.5, length_m - 4) + about, kind)
    for along_m in np.arange(10, length_m - 10, 5.8) if street.has_parking else ():
        if rng.random() < 0.45:
            yield car(_beside(line, LANE_M + 1.15, along_m) + about)
