"""Attention points: the peaks of a density, and Reinforced Attention's glimpses."""

from collections.abc import Mapping

import numpy as np

from driver_gaze_ros.core.camera import rescale
from driver_gaze_ros.core.context import Floats

MAX_POINTS = 5
MIN_WEIGHT = 0.05

GLIMPSE_COLUMNS = ("u", "v", "width", "height")
NO_GLIMPSES = np.empty((0, len(GLIMPSE_COLUMNS)))


def find_peaks(
    density: Floats,
    size: tuple[int, int],
    max_points: int = MAX_POINTS,
    min_weight: float = MIN_WEIGHT,
) -> Floats:
    """Rows (u, v, weight), heaviest first, in the pixels of a frame of `size`.

    A peak's weight is the mass of all cells from which steepest ascent leads to it. The heaviest is
    always given, however light.
    """
    rows, columns = density.shape
    mass = np.bincount(_ascend(density), weights=density.ravel())
    heaviest = np.argsort(-mass, kind="stable")[:max_points]
    cells = heaviest[: max(1, np.count_nonzero(mass[heaviest] >= max(min_weight, 1e-9)))]
    positions = [
        (_subpixel_peak(density[row], column), _subpixel_peak(density[:, column], row))
        for row, column in zip(*np.divmod(cells, columns), strict=True)
    ]
    return np.column_stack([rescale(np.array(positions), (columns, rows), size), mass[cells]])


def _ascend(density: Floats) -> np.ndarray:
    """For each cell, the flat index of the peak that steepest ascent reaches."""
    rows, columns = density.shape
    padded = np.pad(density, 1, constant_values=-1)
    steps = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1)]
    around = [padded[1 + down :, 1 + across :][:rows, :columns] for down, across in steps]
    # Ties go to the first cell in reading order, so a flat top is one peak.
    best = np.stack(around, axis=-1).argmax(axis=-1).ravel()
    offsets = np.array([down * columns + across for down, across in steps])
    uphill = np.arange(density.size) + offsets[best]
    while not np.array_equal(further := uphill[uphill], uphill):
        uphill = further
    return uphill


def _subpixel_peak(profile: Floats, index: int) -> float:
    """The top of a parabola through the logs around `index`: exact for a Gaussian."""
    if not 0 < index < len(profile) - 1:
        return float(index)
    before, top, after = np.log(profile[index - 1 : index + 2].astype(float) + 1e-30)
    curvature = before - 2 * top + after
    return index + (0.5 * (before - after) / curvature if curvature < 0 else 0.0)


def find_glimpses(outputs: Mapping[str, Floats], size: tuple[int, int]) -> Floats:
    """(N, GLIMPSE_COLUMNS): each glimpse, oldest first, and then the point, which has no size.

    It is empty for a model that takes no glimpses.
    """
    if "point" not in outputs:
        return NO_GLIMPSES
    steps = np.vstack([outputs["glimpses"], [*outputs["point"], 0]])
    return np.hstack([(steps[:, :2] + 1) / 2 * size - 0.5, steps[:, 2:] * size])
