"""Ground truth: from fixations to a density."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]  # (n, 2): x, y in pixels, with (0, 0) the centre of the first pixel

_FAR = 8  # deviations; farther tails would be subnormal floats, which CPUs multiply slowly


def truth_map(
    fixations: Points, frame_size: tuple[int, int], sigma_px: float, grid_size: tuple[int, int]
) -> NDArray[np.float32]:
    """Sum one Gaussian for each fixation, on a grid (rows, columns) that spans the frame.

    Sizes are (width, height). The Gaussians are round in the frame's pixels, whatever the grid's
    aspect ratio, and the result sums to 1.
    """

    def profiles(axis: int) -> NDArray[np.float64]:
        cell_px = frame_size[axis] / grid_size[axis]
        centres = (np.arange(grid_size[axis]) + 0.5) * cell_px - 0.5
        distances = (centres - fixations[:, axis, None]) / sigma_px
        return np.exp(-0.5 * np.minimum(distances**2, _FAR**2))

    density = profiles(1).T @ profiles(0)
    return (density / density.sum()).astype(np.float32)
