"""The static scene: asphalt, markings and pavements, and where houses, trees and signs stand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import shapely
from numpy.random import Generator

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.drives.synthetic import geometry, models
from driver_gaze_ros.drives.synthetic.geometry import (
    AREA,
    NORMAL,
    Label,
    Model,
    box,
    faces,
    offset,
    panel,
    resample,
    ribbon,
    transform,
    unit_vector,
    with_height,
    yaw_of,
)
from driver_gaze_ros.drives.synthetic.town import LANE_M, ROUNDABOUT_RADIUS_M, Cell, Street, Town

PAVEMENT_M = 3.0
KERB_M = 0.13
ISLAND_M = ROUNDABOUT_RADIUS_M - 2.8
CORNER_M = 8.5
PAINT, STONE, GRASS = (222, 222, 214), np.array([172, 166, 156]), (94, 118, 62)


def carriageway(town: Town) -> shapely.Polygon:
    """All the asphalt, with its corners rounded as kerbs are."""
    middles = [shapely.Point(town.position(cell)) for cell in town.roundabouts]
    parts = [shapely.LineString(s.centre).buffer(s.half_width_m) for s in town.streets.values()]
    road = shapely.union_all(
        parts + [middle.buffer(ROUNDABOUT_RADIUS_M + 3.6) for middle in middles]
    )
    islands = shapely.union_all([middle.buffer(ISLAND_M) for middle in middles])
    return road.buffer(CORNER_M).buffer(-CORNER_M).difference(islands).simplify(0.04)


def build_ground(town: Town, road: shapely.Polygon) -> Floats:
    rng = town.rng("ground")
    asphalt = rng.uniform(96, 122) * np.array([1.0, 1.0, 1.02])
    kerbs = list(_kerbs(road))
    layers = [_band(kerb, 0, 5.0) for kerb in kerbs]
    layers += [_band(s.centre, -s.half_width_m, s.half_width_m) for s in town.streets.values()]
    parts = [faces(quads, asphalt, Label.ROAD) for quads in layers]
    for part in parts:
        part[:, AREA] *= 20  # so that far asphalt is not culled, which would show grass
    parts += [faces(_band(kerb, 0, 0.3), asphalt * 0.86, Label.ROAD) for kerb in kerbs]
    parts += [faces(quads, PAINT, Label.ROAD) for quads in _markings(town)]
    for kerb in kerbs:
        slabs = _band(kerb, -PAVEMENT_M, 0, KERB_M)
        joints = _band(resample(kerb, 0, 0, 1.5), -PAVEMENT_M, 0, KERB_M)
        joints[:, [1, 2]] = joints[:, [0, 3]] + 0.02 * (joints[:, [1, 2]] - joints[:, [0, 3]])
        parts += [
            faces(
                ribbon(with_height(kerb, 0), with_height(kerb, KERB_M)),
                STONE * 0.66,
                Label.SIDEWALK,
            ),
            faces(slabs, STONE, Label.SIDEWALK),
            faces(_band(kerb, -0.22, 0, KERB_M), STONE * 1.14, Label.SIDEWALK),
            faces(joints, STONE * 0.88, Label.SIDEWALK),
        ]
    ground = np.concatenate(parts)
    ground[:, NORMAL] = 0, 0, 1
    return ground


def _kerbs(road: shapely.Polygon) -> Iterator[Floats]:
    """Closed lines with the road on their left, which overlap their start to hide the seam."""
    for part in shapely.get_parts(road):
        for ring in shapely.get_rings(shapely.geometry.polygon.orient(part)):
            points = shapely.get_coordinates(ring.segmentize(8.0))
            yield np.vstack([points, points[1:3]])


def _band(line: Floats, right_m: float, left_m: float, z_m: float = 0.0) -> Floats:
    return ribbon(with_height(offset(line, right_m), z_m), with_height(offset(line, left_m), z_m))


def _markings(town: Town) -> Iterator[Floats]:
    for (a, b), street in town.streets.items():
        yield _band(town.centre_line(a, b, 6.0, 3.0), -0.06, 0.06)[::2]
        for start, end in ((a, b), (b, a)):
            edge_m = street.half_width_m
            if street.has_parking:
                yield _band(town.centre_line(start, end, 6.0, 5.0), -LANE_M - 0.1, -LANE_M)
            if len(town.neighbours[end]) > 2:
                mouth = town.centre_line(start, end, step_m=1.0)
                zebra = _band(mouth[[-4, -1]], 0.3 - edge_m, edge_m - 0.3)[0]
                count = int(2 * edge_m)
                yield panel(zebra, 0.5, (np.arange(count) + 0.5) / count, 1, 0.5 / count)
                yield panel(_band(mouth[-7:-5], -LANE_M, 0)[0], 0.5, 0.5, 0.35, 1)


@dataclass(frozen=True, eq=False)
class Prop:
    """An object on the ground. Most are never seen, so `make` builds its model on demand."""

    pose: Floats
    half_m: tuple[float, float]
    height_m: float
    make: Callable[[Generator], Model]
    wall_m: float = 0.0  # the height up to which it hides what is behind it

    @cached_property
    def footprint(self) -> Floats:
        return transform(box(*self.half_m, 0), self.pose)[:, :2]


def car(pose: Floats) -> Prop:
    return Prop(pose, (2.2, 0.9), 1.7, models.car)


def place_props(town: Town, road: shapely.Polygon) -> list[Prop]:
    props: list[Prop] = []
    lots: list[Prop] = []
    for cell in town.roundabouts:
        middle, make = town.position(cell), partial(models.island, radius_m=ISLAND_M - 1.2)
        props.append(Prop(np.append(middle, 0), (4.8, 4.8), 11.0, make))
        for arm in town.neighbours[cell]:
            yaw = yaw_of(middle - town.position(arm))
            props.append(
                _sign(np.append(middle - (ISLAND_M - 0.7) * unit_vector(yaw), yaw), "keep_right")
            )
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
    poses = np.column_stack([geometry.offset(line, -right_m), geometry.headings(line) + np.pi])
    return geometry.interpolate(along_m, geometry.arc_lengths(line), poses)


def _tree(pose: Floats, rng: Generator, height_m: float) -> Prop:
    make = partial(models.tree, height_m=height_m, sprite=int(rng.integers(models.TREE_KINDS)) + 1)
    return Prop(pose, (0.25 * height_m, 0.25 * height_m), height_m, make)


def _sign(pose: Floats, kind: str) -> Prop:
    return Prop(pose, (0.1, 0.4), 3.1, partial(models.sign, kind=kind))


def _frontage(street: Street, line: Floats, rng: Generator) -> Iterator[Prop]:
    """A terrace on the pavement, or houses in gardens, along the right of the line."""
    gardens = rng.random() < (0.25 if street.has_parking else 0.65)
    front_m = street.half_width_m + PAVEMENT_M + 3.5 * gardens
    along_m, length_m = rng.uniform(-4, 4) + 9, geometry.arc_lengths(line)[-1]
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
    line = town.centre_line(start, end)
    length_m, kerb_m = geometry.arc_lengths(line)[-1], street.half_width_m
    turn_around = np.array([0, 0, np.pi])
    avenue = rng.random() < 0.55
    for k, along_m in enumerate(np.arange(rng.uniform(4, 9), length_m - 8, 11.0)):
        pose = _beside(line, kerb_m + 0.7, along_m)
        if k % 3 == 0:
            yield Prop(pose, (0.1, 0.1), 7.1, models.lamp)
        elif avenue:
            yield _tree(pose, rng, rng.uniform(6.0, 8.0))
    if len(town.neighbours[end]) > 2:
        kind = "give_way" if end in town.roundabouts else "crossing"
        yield _sign(_beside(line, kerb_m + 0.5, length_m - 4) + turn_around, kind)
    if street.has_parking:
        for along_m in np.arange(10, length_m - 10, 5.8):
            if rng.random() < 0.45:
                yield car(_beside(line, LANE_M + 1.15, along_m) + turn_around)
