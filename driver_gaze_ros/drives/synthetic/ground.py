"""The town's floor as one mesh in painting order: asphalt, markings, kerbs and pavements."""

from collections.abc import Iterator

import numpy as np
import shapely

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.drives.synthetic.curves import offset, section
from driver_gaze_ros.drives.synthetic.mesh import AREA, NORMAL, Label, faces, lift, panel, ribbon
from driver_gaze_ros.drives.synthetic.town import LANE_M, RING_M, Town

PAVEMENT_M = 3.0
KERB_M = 0.13
ISLAND_M = RING_M - 2.8
CORNER_M = 8.5
PAINT, STONE, GRASS = (222, 222, 214), np.array([172, 166, 156]), (94, 118, 62)


def carriageway(town: Town) -> shapely.Polygon:
    """All the asphalt, with its corners rounded as kerbs are."""
    middles = [shapely.Point(town.position(cell)) for cell in town.roundabouts]
    parts = [shapely.LineString(s.centre).buffer(s.half_width_m) for s in town.streets.values()]
    road = shapely.union_all(parts + [middle.buffer(RING_M + 3.6) for middle in middles])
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
        part[:, AREA] *= 20  # so that far asphalt is not dropped as a speck, baring grass
    parts += [faces(_band(kerb, 0, 0.3), asphalt * 0.86, Label.ROAD) for kerb in kerbs]
    parts += [faces(quads, PAINT, Label.ROAD) for quads in _markings(town)]
    for kerb in kerbs:
        slabs = _band(kerb, -PAVEMENT_M, 0, KERB_M)
        joints = _band(section(kerb, 0, 0, 1.5), -PAVEMENT_M, 0, KERB_M)
        joints[:, [1, 2]] = joints[:, [0, 3]] + 0.02 * (joints[:, [1, 2]] - joints[:, [0, 3]])
        parts += [
            faces(ribbon(lift(kerb, 0), lift(kerb, KERB_M)), STONE * 0.66, Label.SIDEWALK),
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
    return ribbon(lift(offset(line, right_m), z_m), lift(offset(line, left_m), z_m))


def _markings(town: Town) -> Iterator[Floats]:
    for (a, b), street in town.streets.items():
        yield _band(town.between(a, b, 6.0, 3.0), -0.06, 0.06)[::2]
        for start, end in ((a, b), (b, a)):
            edge_m = street.half_width_m
            if street.has_parking:
                yield _band(town.between(start, end, 6.0, 5.0), -LANE_M - 0.1, -LANE_M)
            if len(town.neighbours[end]) > 2:
                mouth = town.between(start, end, step_m=1.0)
                zebra = _band(mouth[[-4, -1]], 0.3 - edge_m, edge_m - 0.3)[0]
                count = int(2 * edge_m)
                yield panel(zebra, 0.5, (np.arange(count) + 0.5) / count, 1, 0.5 / count)
                yield panel(_band(mouth[-7:-5], -LANE_M, 0)[0], 0.5, 0.5, 0.35, 1)
