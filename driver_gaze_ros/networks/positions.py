"""Positions in a frame as (x, y), from −1 at its left and top edges to 1 at the others."""

import torch
from torch import Tensor
from torch.nn import functional as F

_PEAK_THRESHOLD = 0.9  # of a map's largest value: resampling leaves equal peaks only nearly equal


def cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """The position of each cell of a grid over the frame: (rows, columns, 2)."""
    x, y = ((2 * torch.arange(cells, device=device) + 1) / cells - 1 for cells in (columns, rows))
    return torch.stack([x.expand(rows, -1), y[:, None].expand(-1, columns)], -1)


def crop_square(images: Tensor, centres: Tensor, fraction: float, size_px: int) -> Tensor:
    """Crop images (batch, channels, rows, columns) to squares around centres (batch, 2).

    Each spans `fraction` of the frame each way, and is zero where it leaves the frame.
    """
    grid = centres[:, None, None] + fraction * cell_centres(size_px, size_px, images.device)
    return F.grid_sample(images, grid.to(images.dtype), align_corners=False)


def gaze_point(maps: Tensor) -> Tensor:
    """The mean position (batch, 2) of the peaks of maps (batch, rows, columns)."""
    _, rows, columns = maps.shape
    peaks = (maps >= _PEAK_THRESHOLD * maps.amax((1, 2), keepdim=True))[..., None]
    return (peaks * cell_centres(rows, columns, maps.device)).sum((1, 2)) / peaks.sum((1, 2))


def distance(points: Tensor, truth: Tensor) -> Tensor:
    """L2 (batch,), from points (batch, 2) to the gaze points of maps (batch, rows, columns)."""
    return (points - gaze_point(truth)).norm(dim=1)
