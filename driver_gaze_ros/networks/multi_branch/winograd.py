"""Winograd's convolution (Lavin and Gray, 2016), made of matrix products.

Along one axis, three taps give four outputs by six products instead of twelve, or two outputs by
four instead of six, and the savings of three axes multiply. Errors are near 1e-5 of the outputs'
size in fp32, and too large in half precision.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# By outputs to a tile: where its polynomials are evaluated, besides infinity. Points that are each
# other's reciprocals round least.
_POINTS = {2: (0, 1, -1), 4: (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)}


class WinogradLayer(nn.Module):
    """A padded 3×3×3 convolution, max pooling and ReLU, for one sample on a known grid."""

    taps: Tensor
    bias: Tensor
    places: Tensor

    def __init__(self, conv: nn.Conv3d, grid: Sequence[int], pool: Sequence[int]) -> None:
        super().__init__()
        self.pool = pool
        self.pooled_grid = [side // by for side, by in zip(grid, pool, strict=True)]
        self.tile = [2 if side % 4 else 4 for side in grid]
        places = _places(grid, self.tile)
        self.tiles = places.shape[3:]
        self.register_buffer("places", places.flatten())
        self.register_buffer("taps", conv.weight.permute(2, 3, 4, 1, 0).flatten(0, 2).contiguous())
        self.register_buffer("bias", conv.bias)
        self.of_inputs, self.of_taps, self.to_outputs = (
            _Transform(*matrices) for matrices in zip(*map(_matrices, self.tile), strict=True)
        )

    def forward(self, features: Tensor) -> Tensor:
        """(time, rows, columns, given) → (*pooled_grid, wanted)."""
        _, given, wanted = self.taps.shape
        cells = F.pad(features.reshape(-1, given), (0, 0, 0, 1))
        tiles = self.of_inputs(cells.index_select(0, self.places))
        # A constant, up to eight times the size of the taps: left for the runtime to fold.
        kernels = self.of_taps(self.taps).view(-1, given, wanted)
        outputs = self.to_outputs(tiles.view(len(kernels), -1, given) @ kernels)

        # Pooling first leaves less to rearrange, and commutes with the bias and the ReLU.
        tile = [side // by for side, by in zip(self.tile, self.pool, strict=True)]
        for axis, by in enumerate(self.pool):
            if by > 1:
                outputs = outputs.view(math.prod(tile[: axis + 1]), by, -1).amax(1)
        outputs = outputs.view(*tile, *self.tiles, wanted).permute(3, 0, 4, 1, 5, 2, 6)
        outputs = outputs.flatten(4, 5).flatten(2, 3).flatten(0, 1)
        time, rows, columns = self.pooled_grid
        return (outputs[:time, :rows, :columns] + self.bias).relu()


class _Transform(nn.Module):
    """Applies a matrix along each of a tile's axes, which come first in what it is given."""

    in_time: Tensor
    in_space: Tensor

    def __init__(self, time: Tensor, rows: Tensor, columns: Tensor) -> None:
        super().__init__()
        self.register_buffer("in_time", time.float())
        self.register_buffer("in_space", torch.kron(rows, columns).float())

    def forward(self, tiles: Tensor) -> Tensor:
        tiles = self.in_time @ tiles.view(self.in_time.shape[1], -1)
        return self.in_space @ tiles.view(len(tiles), self.in_space.shape[1], -1)


def _places(grid: Sequence[int], tile: Sequence[int]) -> Tensor:
    """(three axes within a tile, three of tiles): which cell each input is. Padding is the cell
    after the last."""
    cells = math.prod(grid)
    ends = [(1, 1 + -side % span) for side, span in zip(grid, tile, strict=True)]
    places = F.pad(torch.arange(cells).view(*grid), [*ends[2], *ends[1], *ends[0]], value=cells)
    for axis, span in enumerate(tile):
        places = places.unfold(axis, span + 2, span)
    return places.permute(3, 4, 5, 0, 1, 2)


def _matrices(outputs: int) -> tuple[Tensor, Tensor, Tensor]:
    """The transforms of one axis: of the inputs, of the taps, and back to the outputs."""
    points = torch.tensor(_POINTS[outputs], dtype=torch.float64)

    def evaluation(terms: int) -> Tensor:
        return torch.cat([torch.vander(points, terms, increasing=True), torch.eye(terms)[-1:]])

    interpolation = evaluation(outputs + 2).inverse()
    return interpolation.T.contiguous(), evaluation(3), evaluation(outputs).T.contiguous()
