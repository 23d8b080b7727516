"""How the map enters: an encoder of its patch, and cross-attention with the scene's tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from driver_gaze_ros.networks.scout_plus.settings import BLOCKS, Settings

_SLOPE = 0.2
_SIDE = 28  # of the feature map, for a patch of 128 pixels


class MapEncoder(nn.Module):
    """From a map patch to one number for each of the scene's tokens."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.resamplers = nn.ModuleList(_Resample(settings.grid(block)) for block in BLOCKS)
        convs = (
            nn.Conv2d(1 + settings.route, 10, 5, stride=2),
            nn.Conv2d(10, 20, 3, stride=2),
            nn.Conv2d(20, 10, 3),
            nn.Conv2d(10, 1, 1),
        )
        for conv in convs:
            nn.init.kaiming_normal_(conv.weight, _SLOPE)
        self.convs = nn.ModuleList(convs)
        # The decoder has no biases. It can infer positions in the frame only from a mean level
        # that differs from its zero padding.
        nn.init.ones_(self.get_parameter("convs.3.bias"))

    def forward(self, patch: Tensor) -> dict[int, Tensor]:
        """(batch, 1 or 2, 128, 128) in [0, 1] → by block, (batch, 1, rows, columns)."""
        for conv in self.convs:
            patch = F.leaky_relu(conv(patch), _SLOPE)
        return {
            block: resample(patch) for block, resample in zip(BLOCKS, self.resamplers, strict=True)
        }


class _Resample(nn.Module):
    """Nearest neighbours: from 28×28, the authors' every 4th pixel, every 2nd, and doubling.

    It uses integer indices, since PyTorch and ONNX Runtime round other ratios differently.
    """

    rows: Tensor
    columns: Tensor

    def __init__(self, grid: tuple[int, int]) -> None:
        super().__init__()
        for name, size in zip(("rows", "columns"), grid, strict=True):
            self.register_buffer(name, torch.arange(size) * _SIDE // size, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return features.index_select(2, self.rows).index_select(3, self.columns)


class Fusion(nn.Module):
    """Cross-attention, with the map as the query.

    The authors repeat the map's features over time and channels, which allows two savings. The
    query is the same at every time step, so one is computed. And their residual connection adds one
    number to all of a token's channels, which the norm subtracts again, so it is left out.
    """

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(channels, heads, batch_first=True)
        self.norm = nn.LayerNorm(channels)

    def forward(self, scene: Tensor, map_features: Tensor) -> Tensor:
        """(batch, time, rows, columns, channels), (batch, 1, rows, columns) → as `scene`."""
        tokens = scene.flatten(1, 3)
        query = map_features.flatten(1)[..., None].expand(-1, -1, scene.shape[-1])
        attended, _ = self.attention(query, tokens, tokens, need_weights=False)
        return self.norm(attended).view_as(scene[:, :1]).expand_as(scene)
