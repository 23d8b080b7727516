"""Training the scene expert's detector, a centre-point detector in the manner of CenterNet.

For each class and each cell of its grid, it gives five channels: the logit of an object's centre
lying there, the offset (x, y) from the cell's centre to the object's, and the logarithms of the
object's width and height. Lengths are in cells. `inference.objects` decodes them.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from driver_gaze_ros.networks.base import Losses

CLASS_WEIGHTS = (2.0, 1.0)  # people are rarer than vehicles, and matter more
CHANNELS_PER_CLASS = 5
INITIAL_BIAS = (-4.0, 0.0, 0.0, math.log(3), math.log(3)) * len(CLASS_WEIGHTS)

_SIGMA_OF_SIDE = 1 / 6
_SIGMA_RANGE_CELLS = (0.6, 1.5)
_SMALLEST, _FULL_WEIGHT_FROM = 0.04, 0.12  # heights, as fractions of the frame's


def detection_losses(maps: Tensor, boxes: Tensor, has_boxes: Tensor) -> Losses:
    """The losses of the detector's maps (batch, 10, rows, columns).

    `boxes` (batch, N, 5) are class, left, top, right and bottom as fractions of the frame, padded
    with zeros. Samples for which `has_boxes` (batch) is 0 were not labelled, and do not count.
    """
    batch, _, rows, columns = maps.shape
    maps = maps.float().reshape(batch, len(CLASS_WEIGHTS), CHANNELS_PER_CLASS, rows * columns)
    heat, targets, importance = _targets(boxes, rows, columns)
    weights = has_boxes[:, None, None] * maps.new_tensor(CLASS_WEIGHTS)[:, None]

    # The quality focal loss. With a soft target every cell near a centre learns, which converges
    # in far fewer steps than with one positive cell for each object.
    logits = maps[:, :, 0]
    cross_entropy = F.binary_cross_entropy_with_logits(logits, heat, reduction="none")
    focal = cross_entropy * (logits.sigmoid() - heat).square()
    focal = focal * torch.where(heat > 0.05, importance, 1)

    offset_errors, size_errors = (maps[:, :, 1:] - targets).abs().split(2, dim=2)
    # An offset costs overlap in proportion to the object's size.
    errors = (2 * offset_errors / targets[:, :, 2:].exp().clamp(min=1) + size_errors).sum(2)
    return {
        "centres": 0.15 * (weights * focal).sum() / batch,
        "boxes": 0.03 * (weights * importance * heat.square() * errors).sum() / batch,
    }


@torch.no_grad()
def _targets(boxes: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each class and cell: the heat (batch, 2, cells), then the four box channels
    (batch, 2, 4, cells) and the importance (batch, 2, cells) of the object that owns the cell."""
    grid = boxes.new_tensor([columns, rows])
    centres = (boxes[..., 1:3] + boxes[..., 3:]) / 2 * grid
    sizes = (boxes[..., 3:] - boxes[..., 1:3]) * grid
    heights = boxes[..., 4] - boxes[..., 2]
    sigmas = (_SIGMA_OF_SIDE * sizes).clamp(*_SIGMA_RANGE_CELLS)
    xs, ys = (torch.arange(count, device=boxes.device) + 0.5 for count in (columns, rows))

    def profile(cells: Tensor, axis: int) -> Tensor:
        squared = ((cells - centres[..., axis, None]) / sigmas[..., axis, None]).square()
        # The nearest cell gets 1. Far tails are cut before they become slow subnormal floats.
        return torch.exp(-(squared - squared.amin(-1, keepdim=True)).clamp(max=40) / 2)

    gaussians = (profile(ys, 1)[..., None] * profile(xs, 0)[..., None, :]).flatten(2)
    classes = torch.arange(len(CLASS_WEIGHTS), device=boxes.device)
    is_target = (boxes[:, None, :, 0] == classes[:, None]) & (heights[:, None] >= _SMALLEST)
    heat, owners = (gaussians[:, None] * is_target[..., None]).max(2)

    owned = torch.arange(len(boxes), device=boxes.device)[:, None, None], owners
    offsets = centres[owned] - torch.cartesian_prod(ys, xs).flip(1)
    targets = torch.cat([offsets, sizes[owned].clamp(min=0.1).log()], -1).transpose(2, 3)
    importance = (heights[owned] / _FULL_WEIGHT_FROM).clamp(max=1).square()
    return heat, targets, importance
