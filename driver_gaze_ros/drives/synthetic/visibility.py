"""Which props can be seen, and in which order to paint them, worked out on the ground plan.

Seen from the camera, a convex footprint is as good as the chord between its leftmost and its
rightmost corner. Chords do not cross, so one ray settles which of two props is in front.
"""

import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.drives.synthetic.camera import HALF_VIEW_RAD
from driver_gaze_ros.drives.synthetic.curves import bearing

RAYS, RAY_STEP_RAD = np.linspace(-HALF_VIEW_RAD, HALF_VIEW_RAD, 128, retstep=True)
OVERHANG_M = 1.9  # the most by which an arm, a crown or the eaves reach past a footprint


def back_to_front(footprints: Floats, tops_m: Floats, walls_m: Floats) -> NDArray[np.intp]:
    """Indices of the props that show. Footprints (N, 4, 2) are forward and left of the camera.

    `tops_m` and `walls_m` (N,) are how far each prop, and its solid part, rise above the camera.
    """
    angles = bearing(footprints)
    rows = np.arange(len(angles))
    right, left = footprints[rows, angles.argmin(1)], footprints[rows, angles.argmax(1)]
    low, high = angles.min(1), angles.max(1)
    nearest_m = np.hypot(footprints[..., 0], footprints[..., 1]).min(1)
    spread = OVERHANG_M / nearest_m
    ahead = (high + spread > RAYS[0]) & (low - spread < RAYS[-1]) & (high - low < np.pi)

    def range_m(props: NDArray[np.intp], ray_rad: Floats) -> Floats:
        """How far along rays the chords are; the first axis of the result is `props`."""
        (x, y), (dx, dy) = right[props].T[..., None], (left - right)[props].T[..., None]
        ray_rad = ray_rad.clip(low[props, None], high[props, None])
        return (x * dy - y * dx) / (np.cos(ray_rad) * dy - np.sin(ray_rad) * dx)

    shown = np.flatnonzero(ahead)
    if len(houses := np.flatnonzero(ahead & (walls_m > 0))):
        struck = (low[houses, None] <= RAYS) & (high[houses, None] >= RAYS)
        ranges = np.where(struck, range_m(houses, RAYS), np.inf)
        wall_range = ranges.min(0)
        wall_rise = walls_m[houses][ranges.argmin(0)] / wall_range
        margin = (spread + RAY_STEP_RAD)[shown, None]
        spans = (low[shown, None] - margin <= RAYS) & (high[shown, None] + margin >= RAYS)
        distance = nearest_m[shown, None]
        clear = (distance < wall_range + 3) | (tops_m[shown, None] / distance > wall_rise)
        shown = shown[(spans & clear).any(1)]

    start = np.maximum.outer((low - spread)[shown], (low - spread)[shown])
    end = np.minimum.outer((high + spread)[shown], (high + spread)[shown])
    between = np.maximum.outer(low[shown], low[shown]) + np.minimum.outer(high[shown], high[shown])
    ranges = range_m(shown, between / 2)
    hides = (start < end) & (ranges < ranges.T)
    order, waiting = [], np.ones(len(shown), bool)
    while waiting.any():
        free = waiting & ~hides[:, waiting].any(1)
        if not free.any():  # overhangs can close a loop: the farthest prop opens it
            free[np.where(waiting, nearest_m[shown], -1).argmax()] = True
        order += shown[free].tolist()
        waiting &= ~free
    return np.array(order, np.intp)
