"""Curves in the plane, and the meshes of quads that the town is made of.

A curve is (N, 2), east and north in metres. A quad winds anticlockwise, seen from outside.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from driver_gaze_ros.core.context import Floats

# A mesh is one array (N, 23), a row for each quad, so that meshes join and filter in one step.
CORNERS, NORMAL, COLOUR = slice(0, 12), slice(12, 15), slice(15, 18)
AREA, LABEL, EMISSION, SPRITE = 18, 19, 20, 21  # a sprite is a kind of tree, or 0 for a plain quad
OWNER = 22  # a number for the prop, car or person that it is part of


def unit_vector(yaw_rad: ArrayLike) -> Floats:
    return np.stack([np.cos(yaw_rad), np.sin(yaw_rad)], axis=-1)


def yaw_of(vectors: Floats) -> Floats:
    return np.arctan2(vectors[..., 1], vectors[..., 0])


def to_vehicle_frame(pose: Floats, points: Floats) -> Floats:
    """Points (..., 2) as forward and left of a pose, which is east, north and yaw."""
    cos, sin = unit_vector(pose[2])
    return (points - pose[:2]) @ np.array([[cos, -sin], [sin, cos]])


def arc_lengths(curve: Floats) -> Floats:
    """The distance along the curve of each of its points."""
    return np.append(0.0, np.hypot(*np.diff(curve, axis=0).T).cumsum())


def interpolate(at: ArrayLike, knots: Floats, rows: Floats) -> Floats:
    """`np.interp` for every column of `rows`."""
    return np.stack([np.interp(np.asarray(at), knots, column) for column in rows.T], axis=-1)


def resample(curve: Floats, head_m: float, tail_m: float, step_m: float) -> Floats:
    """The curve without its head and tail, in even steps of about `step_m`."""
    along = arc_lengths(curve)
    count = max(2, round((along[-1] - head_m - tail_m) / step_m) + 1)
    return interpolate(np.linspace(head_m, along[-1] - tail_m, count), along, curve)


def headings(curve: Floats) -> Floats:
    return np.unwrap(yaw_of(np.gradient(curve, axis=0)))


def offset(curve: Floats, left_m: float) -> Floats:
    return curve + left_m * unit_vector(headings(curve) + np.pi / 2)


def bezier_link(before: Floats, after: Floats) -> Floats:
    """A Bézier curve from the end of one curve to the start of another, tangent to both."""
    start, end = before[-1], after[0]
    reach = 0.38 * np.hypot(*(end - start))
    out = start + reach * unit_vector(yaw_of(start - before[-2]))
    into = end - reach * unit_vector(yaw_of(after[1] - end))
    t = np.linspace(0, 1, 24)[1:-1, None]
    return (1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * out + t * into) + t**3 * end


def smooth(values: Floats, sigma: float) -> Floats:
    """Blur a series by `sigma` samples, keeping its ends where they are."""
    reach = int(3 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    padded = np.pad(values, reach, mode="reflect", reflect_type="odd")
    return np.convolve(padded, kernel / kernel.sum(), mode="valid")


class Label(IntEnum):
    """Cityscapes train ids."""

    ROAD = 0
    SIDEWALK = 1
    BUILDING = 2
    POLE = 5
    SIGN = 7
    VEGETATION = 8
    TERRAIN = 9
    SKY = 10
    PERSON = 11
    CAR = 13


def corners(mesh: Floats) -> Floats:
    return mesh[:, CORNERS].reshape(-1, 4, 3)


def faces(quads: Floats, colour: ArrayLike, label: Label, emission: float = 0.0) -> Floats:
    """A mesh of quads (..., 4, 3) in one RGB colour or one each. `emission` resists shading."""
    quads = quads.reshape(-1, 4, 3)
    mesh = np.zeros((len(quads), 23), np.float32)
    a, b = (quads[:, 2] - quads[:, 0]).T, (quads[:, 3] - quads[:, 1]).T
    normal = (a[[1, 2, 0]] * b[[2, 0, 1]] - a[[2, 0, 1]] * b[[1, 2, 0]]).T
    twice_area = np.sqrt((normal**2).sum(1)) + 1e-12
    mesh[:, CORNERS], mesh[:, NORMAL] = quads.reshape(-1, 12), normal / twice_area[:, None]
    mesh[:, COLOUR], mesh[:, AREA] = colour, twice_area / 2
    mesh[:, LABEL], mesh[:, EMISSION] = label, emission
    return mesh


def with_height(points: Floats, z_m: ArrayLike) -> Floats:
    return np.column_stack([points, np.broadcast_to(z_m, len(points))])


def box(half_x_m: float, half_y_m: float, z_m: float, x_m: float = 0.0) -> Floats:
    """A level rectangle (4, 3). Its sides, from the first, face -y, +x, +y and -x."""
    signs = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return with_height(signs * [half_x_m, half_y_m] + [x_m, 0], z_m)


def circle(radius_m: float, count: int = 14) -> Floats:
    return radius_m * unit_vector(np.linspace(0, 2 * np.pi, count, endpoint=False))


def ribbon(lower: Floats, upper: Floats) -> Floats:
    """The quads between two lines (N, 3)."""
    return np.stack([lower[:-1], lower[1:], upper[1:], upper[:-1]], axis=1)


def loft(*rings: Floats) -> Floats:
    """The surface (levels, sides, 4, 3) over closed rings, given from the bottom up."""
    closed = [np.vstack([ring, ring[0]]) for ring in rings]
    return np.stack([ribbon(closed[k], closed[k + 1]) for k in range(len(rings) - 1)])


def cap(ring: Floats) -> Floats:
    """The quads that fill a convex ring."""
    half = (len(ring) + 1) // 2
    return ribbon(ring[:half], ring[::-1][:half])


def panel(quad: Floats, u: ArrayLike, v: ArrayLike, width: float, height: float) -> Floats:
    """Patches of a quad, centred on each pair of `u` across and `v` up. All are fractions."""
    across = np.reshape(u, (1, -1, 1, 1)) + width / 2 * np.array([[-1], [1], [1], [-1]])
    up = np.reshape(v, (-1, 1, 1, 1)) + height / 2 * np.array([[-1], [-1], [1], [1]])
    low, high = quad[0] + across * (quad[1] - quad[0]), quad[3] + across * (quad[2] - quad[3])
    return (low + up * (high - low)).reshape(-1, 4, 3)


def transform(points: Floats, pose: Floats) -> Floats:
    """Points (..., 3) of a model, moved to a pose: east, north and yaw."""
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    turned = points.reshape(-1, 3) @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    return (turned + np.append(pose[:2], 0)).reshape(points.shape)


@dataclass(frozen=True, eq=False)
class Model:
    """Quads in the order they are painted, and clouds of points whose hulls cast the shadow."""

    mesh: Floats
    solids: list[Floats]
