"""Layers that several networks share."""

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F


class Normalise(nn.Module):
    """ImageNet normalisation of RGB images (…, columns, 3) in 0–255."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_DEFAULT_MEAN), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_DEFAULT_STD), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # A row at a time: ONNX Runtime is ten times slower over an axis as short as three.
        columns = pixels.shape[-2]
        mean, std = self.mean.tile(columns), self.std.tile(columns)
        return ((pixels.flatten(-2).float() - mean) / std).view_as(pixels)


class AsFloat(nn.Module):
    """Replaces `Normalise` once that has been folded into the next layer's weights."""

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.float()


class UpsampleConv(nn.Module):
    """Bilinear upsampling followed by a 3×3 convolution, computed in the cheaper order.

    Both are linear, so channels are mixed on the small grid. Each of the nine taps is then
    upsampled and shifted into place by one constant matrix for each axis.
    """

    row_matrix: Tensor
    column_matrix: Tensor

    def __init__(self, kernel: Tensor, grid: tuple[int, int], factor: int = 2) -> None:
        """`kernel` is (out_channels, in_channels, 3, 3); `grid` is the input's rows and columns."""
        super().__init__()
        self.weight = nn.Parameter(kernel.detach().contiguous())
        self.register_buffer("row_matrix", _upsampling_matrix(grid[0], factor), persistent=False)
        self.register_buffer("column_matrix", _upsampling_matrix(grid[1], factor), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, in_channels, rows, columns) → (batch, out_channels, ·, ·), upsampled."""
        batch, _, rows, columns = features.shape
        height, width = len(self.row_matrix), len(self.column_matrix)
        taps = F.linear(features.permute(0, 2, 3, 1), self.weight.permute(3, 2, 0, 1).flatten(0, 2))
        wide = self.column_matrix.expand(batch * rows, -1, -1) @ taps.view(
            batch * rows, columns * 3, -1
        )
        wide = wide.view(batch, rows, width, 3, -1).transpose(2, 3)
        tall = self.row_matrix.expand(batch, -1, -1) @ wide.reshape(batch, rows * 3, -1)
        return tall.view(batch, height, width, -1).permute(0, 3, 1, 2)


def _upsampling_matrix(size: int, factor: int) -> Tensor:
    """(factor × size, size × 3): the weight of each input cell and tap in each output cell."""
    upsampled = F.interpolate(torch.eye(size)[None], scale_factor=factor, mode="linear")[0]
    return F.pad(upsampled, (1, 1)).unfold(1, 3, 1).transpose(0, 1).flatten(1)
