"""Houses, cars and street furniture, each about its own origin with x along the street."""

import numpy as np
from numpy.random import Generator

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.drives.synthetic import geometry
from driver_gaze_ros.drives.synthetic.geometry import (
    Label,
    Model,
    box,
    cap,
    circle,
    faces,
    loft,
    panel,
)

TREE_KINDS = 4
STOREY_M = 3.0
ROOF_M = 3.0
PLASTERS = np.array(
    [
        *([226, 212, 182], [222, 184, 126], [196, 132, 102], [232, 227, 214], [158, 98, 78]),
        *([186, 190, 186], [214, 170, 146], [178, 188, 164], [228, 204, 148], [172, 186, 198]),
    ]
)
TILES = np.array([[150, 82, 58], [124, 72, 56], [82, 84, 92], [166, 102, 70]])
WOODWORK = np.array([[52, 84, 66], [96, 62, 44], [58, 78, 108], [128, 44, 42], [84, 88, 92]])
PAINTS = np.array(
    [
        *([232, 233, 235], [168, 173, 180], [44, 47, 54], [168, 32, 34], [38, 72, 136]),
        *([104, 110, 118], [206, 208, 210], [52, 92, 88], [196, 180, 150]),
    ]
)
WHITE, BLACK, STEEL, GLASS = (236, 234, 228), (24, 24, 26), (112, 117, 120), (44, 55, 66)


def house(rng: Generator, half_x_m: float, half_y_m: float, height_m: float) -> Model:
    """Its front faces -y."""
    plaster = rng.choice(PLASTERS) * rng.uniform(0.92, 1.04)
    wood, tiles = rng.choice(WOODWORK), rng.choice(TILES)
    walls = loft(box(half_x_m, half_y_m, 0), box(half_x_m, half_y_m, height_m))[0]
    eaves = box(half_x_m + 0.25, half_y_m + 0.5, height_m)
    ridge = box(half_x_m - rng.choice([0, 3.0]), 0.01, height_m + ROOF_M * rng.uniform(0.7, 1))
    gutter, roof = loft(eaves, eaves + np.array([0, 0, 0.18]), ridge)
    stack_m = rng.uniform(-0.4, 0.4) * (half_x_m - 2)
    chimney = loft(*(box(0.45, 0.3, ridge[0, 2] + z, stack_m) for z in (-0.3, 0.9)))
    parts = [(chimney, plaster * 0.75), (cap(eaves[::-1]), plaster * 0.7), (walls, plaster)]
    shutters, shop = rng.random() < 0.5, height_m > 8 and rng.random() < 0.6
    for side, wall in enumerate(walls):
        parts += _facade(rng, wall, plaster, wood, shutters, shop and side != 2)
    parts += [(roof, tiles), (gutter, wood * 0.5 + 50)]
    parts += [(panel(side, 0.5, np.arange(0.1, 1, 0.12), 1, 0.02), tiles * 0.8) for side in roof]
    quads = np.concatenate([faces(quads, colour, Label.BUILDING) for quads, colour in parts])
    return Model(quads, [np.vstack([*walls, eaves, ridge])])


def _facade(
    rng: Generator, wall: Floats, plaster: Floats, wood: Floats, shutters: bool, shop: bool
) -> list[tuple[Floats, Floats]]:
    width_m, height_m = np.hypot(*(wall[1] - wall[0])[:2]), wall[2, 2]

    def patch(x: Floats | float, z: Floats | float, across_m: float, up_m: float) -> Floats:
        return panel(wall, x / width_m, z / height_m, across_m / width_m, up_m / height_m)

    bays, middle = int(width_m / 2.8), width_m / 2
    x = (np.arange(bays) + 0.5) * width_m / bays
    z = np.arange(1.9 + STOREY_M * shop, height_m - 1, STOREY_M)
    trim, glass = plaster * 0.3 + 166, np.array(GLASS)
    panes = glass * rng.uniform(0.6, 1.9, (len(x) * len(z), 1))
    door = x[rng.integers(bays)]
    parts = [
        (patch(middle, 0.35, width_m, 0.7), plaster * 0.35 + 60),
        (patch(middle, height_m - 0.22, width_m, 0.44), plaster * 0.66),
        (patch(middle, 3.4, width_m, 0.2), trim),
        (patch(0.25, height_m / 2, 0.1, height_m), plaster * 0.5),
        (patch(x, z[z > 3], 2.2, 1.55), wood) if shutters else (patch(x, z + 1, 1.6, 0.16), trim),
        (patch(x, z, 1.26, 1.7), trim),
        (patch(x, z, 1.02, 1.48), panes),
        (patch(x, z + 0.6, 1.02, 0.28), panes * 0.55),
        (patch(x, z, 0.07, 1.48), trim),
        (patch(x, z - 0.92, 1.4, 0.12), plaster * 0.55),
    ]
    if shop:
        goods = rng.choice(PLASTERS, 3 * bays) * rng.uniform(0.4, 0.9, (3 * bays, 1))
        letters = middle + 0.42 * np.flatnonzero(rng.random(10) < 0.85) - 1.9
        parts += [
            (patch(middle, 1.65, width_m - 0.9, 3.1), wood),
            (patch(x, 1.5, 2.1, 2.0), glass * 1.9),
            (patch(x, 2.2, 2.1, 0.6), glass),
            (patch(np.add.outer(x, [-0.6, 0, 0.6]), 0.9, 0.4, 0.7), goods),
            (patch(letters, 2.87, 0.28, 0.3), trim),
        ]
    return [*parts, (patch(door, 1.38, 1.45, 2.76), trim), (patch(door, 1.2, 1.1, 2.3), wood * 0.8)]


def car(rng: Generator) -> Model:
    """A saloon, a hatchback or a tall estate, heading along x."""
    paint = rng.choice(PAINTS)
    half_m, belt_m, top_m, boot_m, slope_m = rng.choice(
        [[2.2, 0.93, 1.42, 0.55, 0.7], [2.0, 0.96, 1.48, 0.1, 0.5], [2.2, 1.05, 1.7, 0.08, 0.35]]
    )

    def ring(rear_m: float, front_m: float, side_m: float, z_m: float, dip_m: float = 0) -> Floats:
        """An octagon whose sides are: right, corner, front, corner, left, corner, rear, corner."""
        x = np.array([rear_m + 0.25, front_m - 0.3, front_m, front_m])
        y = np.array([side_m, side_m, side_m - 0.17, 0.17 - side_m])
        x, y = np.append(x, [x[1], x[0], rear_m, rear_m]), -np.append(y, -y)
        return geometry.with_height(np.column_stack([x, y]), z_m - dip_m * (x > 0))

    belt = ring(0.12 - half_m, half_m - 0.2, 0.83, belt_m, 0.1)
    levels = ((0.1, 0.84, 0.2), (0, 0.89, 0.36), (0, 0.9, 0.56), (0.04, 0.89, belt_m - 0.1))
    rings = [ring(d - half_m, half_m - d, y, z, 0.08 * (z > 0.7)) for d, y, z in levels]
    skirt, bumper, flank, shoulder = loft(*rings, belt)
    tail_m = boot_m + 0.06 - half_m
    roof = ring(tail_m + slope_m, 0.4, 0.66, top_m - 0.05)
    crown = ring(tail_m + slope_m + 0.2, 0.2, 0.55, top_m)
    cabin, dome = loft(ring(tail_m, 1.15, 0.82, belt_m - 0.03, 0.05), roof, crown)

    def wheels(radius_m: float) -> Floats:
        x, z = circle(radius_m).T
        right = np.column_stack([x, np.full_like(x, -0.9), np.maximum(z + 0.32, 0)])
        rims = (right, right[::-1] * [1, -1, 1])
        return np.array([cap(rim + np.array([a, 0, 0])) for rim in rims for a in axles])

    axles = (0.8 - half_m, half_m - 0.85)
    tyre = loft(box(0.2, 0.11, 0), box(0.32, 0.11, 0.3))
    treads = np.array([tyre + np.array([x, y, 0]) for x in axles for y in (-0.78, 0.78)])
    mirror = loft(box(0.06, 0.1, belt_m, 0.6), box(0.05, 0.1, belt_m + 0.12, 0.6))
    parts = [
        (treads, BLACK),
        # A plain core, which still shows when the car is too far away for its panels.
        (loft(*(box(half_m - 0.3, 0.7, z) for z in (0.2, belt_m - 0.15))), paint * 0.7),
        (np.array([mirror + np.array([0, y, 0]) for y in (-0.92, 0.92)]), paint * 0.6),
        (skirt, paint * 0.2 + 20),
        (bumper, paint * 0.85),
        (flank, paint),
        (np.vstack([shoulder, cap(belt)]), paint * 0.88 + 34),
        (cabin, paint),
        (np.vstack([dome, cap(crown)]), paint * 0.88 + 34),
        *((panel(cabin[k], 0.5, 0.54, 0.96, 0.78), GLASS) for k in (2, 6)),
        *((panel(cabin[k], 0.5, 0.8, 0.96, 0.26), (72, 88, 104)) for k in (2, 6)),
        *((panel(cabin[k], [0.26, 0.74], 0.54, 0.44, 0.74), GLASS) for k in (0, 4)),
        *((panel(flank[k], [0.3, 0.5, 0.72], 0.5, 0.004, 1), paint * 0.5) for k in (0, 4)),
        (panel(flank[2], 0.5, 0.55, 0.44, 0.6), BLACK),
        (panel(bumper[2], 0.5, 0.3, 0.85, 0.6), BLACK),
        (panel(bumper[2], 0.5, 0.6, 0.34, 0.55), WHITE),
        (panel(flank[6], 0.5, 0.3, 0.34, 0.38), WHITE),
        (wheels(0.37), (14, 14, 15)),
        (wheels(0.32), (36, 36, 38)),
        (wheels(0.21), (170, 174, 180)),
        (wheels(0.16), STEEL),
    ]
    quads = [faces(cap(ring(-half_m, half_m, 0.92, 0)), (30, 31, 35), Label.ROAD)]
    quads += [faces(part, colour, Label.CAR) for part, colour in parts]
    for end, colour in ((2, WHITE), (6, (176, 26, 24))):  # lamps, which wrap round the corners
        lamps = [panel(flank[end + k], 0.5, 0.67, 1, 0.5) for k in (-1, 1)]
        lamps.append(panel(flank[end], [0.11, 0.89], 0.67, 0.22, 0.5))
        quads.append(faces(np.vstack(lamps), colour, Label.CAR, emission=0.7))
    return Model(np.concatenate(quads), [np.vstack([rings[0] * [1, 1, 0], belt, roof])])


def lamp(_: Generator) -> Model:
    """Its arm reaches over the street, toward -y."""
    post = loft(box(0.08, 0.08, 0), box(0.045, 0.045, 6.6))
    rings = [box(0.045, 0.045, 6.6), box(0.04, 0.2, 7.0) - [0, 1.2, 0]]
    head = [box(0.16, 0.4, z) - [0, 1.5, 0] for z in (6.95, 7.1)]
    steel = faces(np.vstack([post, loft(*rings), loft(*head)]), STEEL, Label.POLE)
    bulb = faces(cap(head[0][::-1]), WHITE, Label.POLE, emission=0.7)
    return Model(np.vstack([steel, bulb]), [post.reshape(-1, 3), np.vstack(rings + head)])


def sign(_: Generator, kind: str) -> Model:
    """It faces -x, and is a `give_way`, a `crossing` or a `keep_right`."""
    red, blue = (196, 32, 36), (26, 84, 170)
    up, shaft = circle(0.5, 3)[:, ::-1] * [-1, 1], box(0.17, 0.05, 0, -0.08)[:, :2]
    figure = box(0.035, 0.13, 0)[:, :2] - [0, 0.07]
    designs: dict[str, list[tuple[Floats, tuple[int, int, int]]]] = {
        "give_way": [(-up, red), (-0.62 * up, WHITE)],
        "crossing": [
            (box(0.36, 0.36, 0)[:, :2], blue),
            (0.68 * up - [0, 0.07], WHITE),
            (figure, BLACK),
        ],
        "keep_right": [
            (circle(0.45), blue),
            (shaft, WHITE),
            (np.add(circle(0.2, 3), [0.12, 0]), WHITE),
        ],
    }
    layers = designs[kind]
    plates = [np.insert(shape * [-1, 1] + [0, 2.6], 0, -0.05, axis=1) for shape, _ in layers]
    post = loft(box(0.035, 0.035, 0), box(0.035, 0.035, 2.8))
    quads = [faces(cap(plates[0][::-1]), STEEL, Label.SIGN), faces(post, STEEL, Label.POLE)]
    for plate, (_shape, colour) in zip(plates, layers, strict=True):
        quads.append(faces(cap(plate), colour, Label.SIGN, emission=0.5))
    return Model(np.concatenate(quads), [post.reshape(-1, 3), plates[0]])


def tree(rng: Generator, height_m: float, sprite: int) -> Model:
    """A vertical line that stands for the tree's billboard, and a dappled shadow."""
    line = faces(np.outer([0, 0, height_m, height_m], [0, 0, 1.0]), WHITE, Label.VEGETATION)
    line[:, geometry.SPRITE] = sprite
    clumps = rng.uniform([-0.22, -0.22, 0.4], [0.22, 0.22, 0.9], (8, 1, 3))
    leaves = height_m * (clumps + geometry.with_height(circle(0.11, 8), 0))
    return Model(line, [*leaves, np.vstack([box(0.12, 0.12, z) for z in (0, height_m / 2)])])


def island(rng: Generator, radius_m: float) -> Model:
    """The middle of a roundabout: a grassy mound with a flower bed and a tree."""
    profile = ((1, 0.13), (0.8, 0.6), (0.55, 0.95), (0.5, 1.3), (0.4, 1.6))
    slopes = loft(
        *(geometry.with_height(circle(share * radius_m, 28), z_m) for share, z_m in profile)
    )
    blooms = np.array([panel(quad, rng.random(), rng.random(), 0.2, 0.3) for quad in slopes[2]])
    crown = tree(rng, 11.0, sprite=1)
    parts = [
        crown.mesh,
        faces(slopes[:2], (98, 126, 60), Label.TERRAIN),
        faces(slopes[2:], np.outer(rng.uniform(0.85, 1.15, 56), (56, 92, 46)), Label.VEGETATION),
        faces(blooms, rng.choice([(214, 60, 70), (236, 196, 70)], 28), Label.VEGETATION),
    ]
    return Model(np.concatenate(parts), crown.solids)
