"""Attention within shifted windows, for a grid that is known in advance."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.models.video.swin_transformer import ShiftedWindowAttention3d

_MASKED = -100.0


class WindowAttention(ShiftedWindowAttention3d):
    """torchvision's weights and numbers, without rebuilding the windows and mask at each call.

    Rolling the grid and cutting it into windows is one constant gather, and undoing that another.
    """

    relative_position_index: Tensor
    to_windows: Tensor
    to_grid: Tensor
    mask: Tensor
    frozen_bias: Tensor | None

    def __init__(
        self,
        channels: int,
        window: Sequence[int],
        shift: Sequence[int],
        heads: int,
        *,
        grid: Sequence[int],
        **options: float,
    ) -> None:
        # An axis that fits in one window has nothing to shift.
        shift = [by * (side > span) for by, side, span in zip(shift, grid, window, strict=True)]
        window = [min(side, span) for side, span in zip(grid, window, strict=True)]
        super().__init__(channels, window, shift, heads, **options)

        self.padding = [-side % span for side, span in zip(grid, window, strict=True)]
        padded = [side + extra for side, extra in zip(grid, self.padding, strict=True)]
        tokens = torch.arange(math.prod(padded)).view(padded)
        windows = _partition(tokens.roll([-by for by in shift], (0, 1, 2)), window)
        places = windows.flatten().argsort().view(padded)
        constants = {
            "relative_position_index": self.relative_position_index,
            "to_windows": windows.flatten(),
            "to_grid": places[: grid[0], : grid[1], : grid[2]].flatten(),
            "mask": _mask(windows, padded, shift) if any(shift) else torch.zeros(1, 1, 1, 1),
            "frozen_bias": None,
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, time, rows, columns, channels) → the same shape."""
        batch, *_, channels = shape = tokens.shape
        if any(self.padding):
            time, rows, columns = self.padding
            tokens = F.pad(tokens, (0, 0, 0, columns, 0, rows, 0, time))
        projected = self.qkv(tokens.flatten(1, 3).index_select(1, self.to_windows))
        heads, volume = self.num_heads, math.prod(self.window_size)
        projected = projected.view(-1, volume, 3, heads, channels // heads)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()

        bias = self._bias(batch) if self.frozen_bias is None else self.frozen_bias
        attended = F.scaled_dot_product_attention(query, key, value, bias)
        # Always a copy: attention's memory layout changes on export, and a view would break.
        attended = attended.transpose(1, 2).clone(memory_format=torch.contiguous_format)
        attended = attended.view(batch, -1, channels).index_select(1, self.to_grid)
        return self.proj(attended).view(shape)

    def frozen(self) -> "WindowAttention":
        """With the position biases and the mask as one constant, for batches of one."""
        self.frozen_bias = self._bias(1).detach()
        return self

    def _bias(self, batch: int) -> Tensor:
        bias = self.get_relative_position_bias(self.window_size)
        if any(self.shift_size):
            bias = (bias + self.mask).expand(batch, -1, -1, -1, -1).flatten(0, 1)
        return bias


def _partition(grid: Tensor, window: Sequence[int]) -> Tensor:
    """(time, rows, columns) → (windows, tokens in a window)."""
    for axis, span in enumerate(window):
        grid = grid.unfold(axis, span, span)
    return grid.reshape(-1, math.prod(window))


def _mask(windows: Tensor, grid: Sequence[int], shift: Sequence[int]) -> Tensor:
    """(windows, 1, tokens, tokens): parts tokens that only the roll has made neighbours."""
    wrapped = torch.stack(torch.unravel_index(windows, grid), -1) < torch.tensor(shift)
    strangers = (wrapped[:, None, :, None] != wrapped[:, None, None]).any(-1)
    return strangers * _MASKED
