"""Parts that give the same numbers as trained ones, for a batch of one, by less arithmetic."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from driver_gaze_ros.networks.enlarging import EnlargeAndConvolve
from driver_gaze_ros.networks.multi_branch.c3d import C3D, POOLS
from driver_gaze_ros.networks.multi_branch.settings import C3D_STRIDE
from driver_gaze_ros.networks.multi_branch.winograd import WinogradLayer


class WinogradC3D(nn.Module):
    def __init__(self, c3d: C3D, grid: Sequence[int]) -> None:
        """`grid` is the clip's time, rows and columns."""
        super().__init__()
        first, *later = (layer for layer in c3d if isinstance(layer, nn.Conv3d))
        self.layers = nn.Sequential(_FirstLayer(first))
        for conv, (before, after) in zip(later, pairwise(POOLS), strict=True):
            grid = [side // by for side, by in zip(grid, before, strict=True)]
            self.layers.append(WinogradLayer(conv, grid, after))

    def forward(self, clip: Tensor) -> Tensor:
        """As `C3D`."""
        return self.layers(clip[0]).amax(0)[None].permute(0, 3, 1, 2)


class _FirstLayer(nn.Module):
    """It has too few channels to repay Winograd's transforms. It is a 2D convolution of each frame
    stacked with its neighbours, which runtimes do far faster than a 3D one."""

    def __init__(self, conv: nn.Conv3d) -> None:
        super().__init__()
        kernel = conv.weight.transpose(1, 2).flatten(1, 2)
        # ONNX Runtime's fast convolution takes under 16 channels, or else multiples of 4.
        self.spare = -kernel.shape[1] % 4 if kernel.shape[1] > 16 else 0
        self.kernel = nn.Parameter(F.pad(kernel, (0, 0, 0, 0, 0, self.spare)))
        self.bias = conv.bias

    def forward(self, clip: Tensor) -> Tensor:
        """(time, given, side, side) → (time, side / 2, side / 2, wanted)."""
        frames = F.pad(clip, (0, 0, 0, 0, 0, 0, 1, 1))
        stacked = torch.cat([frames[:-2], clip, frames[2:], clip[:, : self.spare]], 1)
        features = F.conv2d(stacked, self.kernel, self.bias, padding=1).relu()
        return F.max_pool2d(features, POOLS[0][1:]).permute(0, 2, 3, 1)


class EnlargingHead(nn.Module):
    """The coarse head on C3D's own grid, so that one channel is enlarged instead of hundreds."""

    def __init__(self, head: nn.Module, side: int) -> None:
        super().__init__()
        self.conv = EnlargeAndConvolve(head.get_parameter("0.weight"), (side, side), C3D_STRIDE)
        self.bias = head.get_parameter("0.bias")

    def forward(self, features: Tensor) -> Tensor:
        return (self.conv(features) + self.bias).relu()
