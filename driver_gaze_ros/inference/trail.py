"""Where Reinforced Attention looked, in the camera's pixels."""

from collections.abc import Mapping

import numpy as np

from driver_gaze_ros.context import Floats

TRAIL_COLUMNS = ("u", "v", "width", "height")
NO_TRAIL = np.empty((0, len(TRAIL_COLUMNS)))


def find_trail(outputs: Mapping[str, Floats], size: tuple[int, int]) -> Floats:
    """(N, TRAIL_COLUMNS): each glimpse, oldest first, and then the point, which has no size.

    It is empty for a model that takes no glimpses.
    """
    if "point" not in outputs:
        return NO_TRAIL
    steps = np.vstack([outputs["glimpses"], [*outputs["point"], 0]])
    return np.hstack([(steps[:, :2] + 1) / 2 * size - 0.5, steps[:, 2:] * size])
