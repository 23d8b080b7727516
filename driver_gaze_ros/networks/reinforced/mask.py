"""The Gaussian mask about a point."""

from torch import Tensor

from driver_gaze_ros.networks.positions import cell_centres

SIGMA = 0.1
FLOOR = 0.1  # of the peak. With none, as in the paper, one miss rules out where the driver looks


def log_mask(
    points: Tensor, rows: int, columns: int, sigma: float = SIGMA, floor: float = FLOOR
) -> Tensor:
    """Points (batch, 2) → (batch, rows, columns), not normalised."""
    offsets = cell_centres(rows, columns, points.device) - points[:, None, None]
    exponent = offsets.square().sum(3) / (-2 * sigma**2)
    return (exponent.exp() + floor).log() if floor else exponent
