"""Attention points: a density's peaks, steadied over time, and Reinforced Attention's glimpses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from driver_gaze_ros.core.camera import rescale
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.inference.tracking import RESTART_AFTER_S, match_nearest

MAX_POINTS = 5
MIN_WEIGHT = 0.05

GLIMPSE_COLUMNS = ("u", "v", "width", "height")
NO_GLIMPSES = np.empty((0, len(GLIMPSE_COLUMNS)))

_MAX_STEP = 0.08  # of a point between two frames, as a fraction of the frame's width
_ENTRY_FACTOR = 2.0  # a new point needs this many times the minimum weight
_ENTRY_S = 0.25  # and needs it for this long
_HOLD_S = 1.0  # how long a point outlasts its peak
_MAX_ID = 1 << 24  # beyond which float32 skips whole numbers


@dataclass
class _Point:
    pixel: Floats
    weak_s: float  # when it was last too light to enter
    peak_s: float  # when it last had a peak of its own
    id: int = 0  # none until it is reported


class PointTracker:
    """Gives the peaks of a video's densities ids, and keeps the lesser ones from flickering.

    The heaviest peak is always a point. Any other must first last a while. A point whose peak
    merges with a neighbour stays for a moment, so long as enough of the density lies around it.
    """

    def __init__(self, max_points: int = MAX_POINTS, min_weight: float = MIN_WEIGHT) -> None:
        self.max_points, self.min_weight = max_points, min_weight
        self._points: list[_Point] = []
        self._stamp_s = -math.inf
        self._last_id = 0

    def update(self, stamp_s: float, density: Floats, size: tuple[int, int]) -> Floats:
        """Rows (u, v, weight, id), heaviest first, in the pixels of a frame of `size`."""
        is_first = not 0 < stamp_s - self._stamp_s <= RESTART_AFTER_S
        if is_first:
            self._points = []
        self._stamp_s = stamp_s
        basins = _ascend(density)
        peaks = _peaks(density, basins, size, 2 * self.max_points, self.min_weight)
        at_peaks = self._follow(peaks, _MAX_STEP * size[0])

        shown = [
            point
            for point in self._points
            if is_first or point.id or point is at_peaks[0] or stamp_s - point.weak_s > _ENTRY_S
        ]
        # A point that is reported already keeps its place against a newcomer.
        shown.sort(key=lambda point: (point is not at_peaks[0], not point.id))
        del shown[self.max_points :]
        weights = _weights(density, basins, np.array([point.pixel for point in shown]), size)
        rows: list[tuple[float, ...]] = []
        for index in np.argsort(-weights, kind="stable"):
            point = shown[index]
            if weights[index] >= self.min_weight or not rows:
                if not point.id:
                    point.id = self._last_id = self._last_id % _MAX_ID + 1
                rows.append((*point.pixel, weights[index], point.id))
        reported = {row[-1] for row in rows}
        self._points = [point for point in self._points if not point.id or point.id in reported]
        return np.array(rows)

    def _follow(self, peaks: Floats, max_step_px: float) -> list[_Point]:
        """Move each point to its peak, start one on every other peak, and return the peaks'."""
        now_s = self._stamp_s
        pixels = np.reshape([point.pixel for point in self._points], (-1, 1, 2))
        steps = np.linalg.norm(pixels - peaks[:, :2], axis=2) / max_step_px
        # Reported points choose first, so that a passing peak does not take the place of one.
        matches = match_nearest(
            steps, np.reshape([not point.id for point in self._points], (-1, 1))
        )
        at_peaks = []
        for index, (u, v, weight) in enumerate(peaks):
            pixel = np.array([u, v])
            point = (
                self._points[matches[index]] if index in matches else _Point(pixel, now_s, now_s)
            )
            point.pixel, point.peak_s = pixel, now_s
            if weight < _ENTRY_FACTOR * self.min_weight:
                point.weak_s = now_s
            at_peaks.append(point)
        held = [point for point in self._points if point.id and 0 < now_s - point.peak_s <= _HOLD_S]
        self._points = at_peaks + held
        return at_peaks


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
    return _peaks(density, _ascend(density), size, max_points, min_weight)


def _peaks(
    density: Floats, basins: np.ndarray, size: tuple[int, int], max_points: int, min_weight: float
) -> Floats:
    rows, columns = density.shape
    mass = np.bincount(basins, weights=density.ravel())
    heavy = np.flatnonzero(mass >= max(min_weight, 1e-9))
    cells = heavy[np.argsort(-mass[heavy], kind="stable")[:max_points]]
    if not len(cells):
        cells = np.array([mass.argmax()])
    positions = [
        (_subpixel_peak(density[row], column), _subpixel_peak(density[:, column], row))
        for row, column in zip(*np.divmod(cells, columns), strict=True)
    ]
    return np.column_stack([rescale(np.array(positions), (columns, rows), size), mass[cells]])


def _weights(density: Floats, basins: np.ndarray, pixels: Floats, size: tuple[int, int]) -> Floats:
    """The mass of the basin of each of `pixels` (N, 2). Those in one basin split it by distance."""
    rows, columns = density.shape
    x, y = rescale(pixels, size, (columns, rows)).T
    own_basins = basins[
        y.round().clip(0, rows - 1).astype(int) * columns
        + x.round().clip(0, columns - 1).astype(int)
    ]
    across = ((np.arange(columns) - x[:, None]) * size[0] / columns) ** 2
    down = ((np.arange(rows) - y[:, None]) * size[1] / rows) ** 2
    distances = (down[:, :, None] + across[:, None]).reshape(len(pixels), -1)
    inside = basins == own_basins[:, None]
    distances[~inside] = np.inf
    nearest = distances.argmin(0)
    return np.bincount(nearest, density.ravel() * inside.any(0), len(pixels)).astype(float)


def _ascend(density: Floats) -> np.ndarray:
    """For each cell, the flat index of the peak that steepest ascent reaches."""
    rows, columns = density.shape
    padded = np.full((rows + 2, columns + 2), -1, density.dtype)
    padded[1:-1, 1:-1] = density
    # The highest neighbour is the highest of three rows' own. Ties go to the first cell in reading
    # order, so a flat top is one peak.
    in_row, across = _highest(padded[:, :-2], padded[:, 1:-1], padded[:, 2:])
    _, down = _highest(in_row[:-2], in_row[1:-1], in_row[2:])
    via = np.arange(density.size) + down.ravel().astype(np.intp) * columns  # in `across`
    uphill = via + across.take(via) - (columns + 1)
    while ((further := uphill.take(uphill)) != uphill).any():
        uphill = further
    return uphill


def _highest(first: Floats, second: Floats, third: Floats) -> tuple[Floats, np.ndarray]:
    """The maximum of three arrays, and the first of them that has it: 0, 1 or 2."""
    highest = np.maximum(np.maximum(first, second), third)
    later = first < highest
    return highest, later.view(np.int8) + (later & (second < highest))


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
