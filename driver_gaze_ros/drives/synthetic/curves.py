"""Curves in the plane. A curve is (N, 2), east and north in metres."""

import numpy as np
from numpy.typing import ArrayLike

from driver_gaze_ros.core.context import Floats


def unit(yaw_rad: ArrayLike) -> Floats:
    return np.stack([np.cos(yaw_rad), np.sin(yaw_rad)], axis=-1)


def bearing(vectors: Floats) -> Floats:
    return np.arctan2(vectors[..., 1], vectors[..., 0])


def seen_from(pose: Floats, points: Floats) -> Floats:
    """Points (..., 2) as forward and left of a pose, which is east, north and yaw."""
    cos, sin = unit(pose[2])
    return (points - pose[:2]) @ np.array([[cos, -sin], [sin, cos]])


def lengths(curve: Floats) -> Floats:
    """The distance along the curve of each of its points."""
    return np.append(0.0, np.hypot(*np.diff(curve, axis=0).T).cumsum())


def interpolate(at: ArrayLike, knots: Floats, rows: Floats) -> Floats:
    """`np.interp` for every column of `rows`."""
    return np.stack([np.interp(np.asarray(at), knots, column) for column in rows.T], axis=-1)


def section(curve: Floats, head_m: float, tail_m: float, step_m: float) -> Floats:
    """The curve without its head and tail, in even steps of about `step_m`."""
    along = lengths(curve)
    count = max(2, round((along[-1] - head_m - tail_m) / step_m) + 1)
    return interpolate(np.linspace(head_m, along[-1] - tail_m, count), along, curve)


def headings(curve: Floats) -> Floats:
    return np.unwrap(bearing(np.gradient(curve, axis=0)))


def offset(curve: Floats, left_m: float) -> Floats:
    return curve + left_m * unit(headings(curve) + np.pi / 2)


def link(before: Floats, after: Floats) -> Floats:
    """A Bézier curve from the end of one curve to the start of another, tangent to both."""
    start, end = before[-1], after[0]
    reach = 0.38 * np.hypot(*(end - start))
    out = start + reach * unit(bearing(start - before[-2]))
    into = end - reach * unit(bearing(after[1] - end))
    t = np.linspace(0, 1, 24)[1:-1, None]
    return (1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * out + t * into) + t**3 * end


def smooth(values: Floats, sigma: float) -> Floats:
    """Blur a series by `sigma` samples, keeping its ends where they are."""
    reach = int(3 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    padded = np.pad(values, reach, mode="reflect", reflect_type="odd")
    return np.convolve(padded, kernel / kernel.sum(), mode="valid")
