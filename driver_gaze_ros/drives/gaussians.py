"""From fixations to a density."""

import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Floats

_FAR = 8  # sigmas; farther tails would be subnormal floats, which CPUs multiply slowly


def truth_map(
    fixations: Floats, frame_size: tuple[int, int], sigma_px: float, grid_size: tuple[int, int]
) -> NDArray[np.float32]:
    """Sum one Gaussian for each fixation (n, 2), on a grid (rows, columns) that spans the frame.

    Sizes are (width, height), and pixel (0, 0) is the centre of the first. The Gaussians are
    round in the frame's pixels, whatever the grid's aspect ratio, and the result sums to 1.
    """

    def profiles(axis: int) -> NDArray[np.float32]:
        cell_px = frame_size[axis] / grid_size[axis]
        centres = (np.arange(grid_size[axis], dtype=np.float32) + 0.5) * cell_px - 0.5
        distances = (centres - fixations[:, axis, None].astype(np.float32)) / sigma_px
        return np.exp(-0.5 * np.minimum(distances**2, _FAR**2), dtype=np.float32)

    density = profiles(1).T @ profiles(0)
    return density / density.sum()
