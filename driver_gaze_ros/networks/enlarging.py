"""A bilinear enlargement and then a 3×3 convolution, in the cheaper order."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class EnlargeAndConvolve(nn.Module):
    """Both are linear, so channels are mixed on the small grid, and each of the nine taps is then
    enlarged and moved into place by one constant matrix for each axis."""

    spread_rows: Tensor
    spread_columns: Tensor

    def __init__(self, kernel: Tensor, grid: tuple[int, int], factor: int = 2) -> None:
        """`kernel` is (wanted, given, 3, 3), and `grid` the rows and columns before enlarging."""
        super().__init__()
        self.weight = nn.Parameter(kernel.detach().contiguous())
        self.register_buffer("spread_rows", _spread(grid[0], factor), persistent=False)
        self.register_buffer("spread_columns", _spread(grid[1], factor), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, given, rows, columns) → (batch, wanted, factor × rows, factor × columns)."""
        batch, _, rows, columns = features.shape
        height, width = len(self.spread_rows), len(self.spread_columns)
        taps = F.linear(features.permute(0, 2, 3, 1), self.weight.permute(3, 2, 0, 1).flatten(0, 2))
        wide = self.spread_columns.expand(batch * rows, -1, -1) @ taps.view(
            batch * rows, columns * 3, -1
        )
        wide = wide.view(batch, rows, width, 3, -1).transpose(2, 3)
        tall = self.spread_rows.expand(batch, -1, -1) @ wide.reshape(batch, rows * 3, -1)
        return tall.view(batch, height, width, -1).permute(0, 3, 1, 2)


def _spread(size: int, factor: int) -> Tensor:
    """(factor × size, size × 3): what each input cell gives each output cell through each tap."""
    enlarged = F.interpolate(torch.eye(size)[None], scale_factor=factor, mode="linear")[0]
    return F.pad(enlarged, (1, 1)).unfold(1, 3, 1).transpose(0, 1).flatten(1)
