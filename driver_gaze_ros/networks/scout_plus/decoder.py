"""The decoder: from the deepest block up to one score a pixel, taking in a block at each round."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from driver_gaze_ros.networks.scout_plus.settings import BLOCKS, Settings

TIME_KERNELS = (1, 3, 5, 5)


class Decoder(nn.Module):
    """Each round appends a block's features along time, convolves, and doubles the grid.

    The authors' 3D kernels stride through time by their own length. That is a 2D convolution of
    time steps stacked as channels, which every runtime does faster.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(
            convolution(steps * settings.channels(block), wanted)
            for block, steps, wanted in zip(
                reversed(BLOCKS), TIME_KERNELS, round_widths(settings), strict=True
            )
        )
        self.head = Head(settings)

    def forward(self, features: dict[int, Tensor]) -> Tensor:
        """By block, (batch, 4, rows, columns, channels) → scores (batch, rows, columns)."""
        decoded: Tensor | None = None  # (batch × time, channels, rows, columns)
        for block, steps, conv in zip(reversed(BLOCKS), TIME_KERNELS, self.rounds, strict=True):
            tokens = features[block]
            if decoded is not None:
                earlier = enlarge(decoded).permute(0, 2, 3, 1).unflatten(0, (tokens.shape[0], -1))
                tokens = torch.cat([earlier.to(tokens.dtype), tokens], 1)
            decoded = conv(_stack(tokens, steps)).relu()
        return self.head(decoded)


class Head(nn.Module):
    """The last round and the readout. Each doubling of `output_stride` drops one enlargement."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.output_stride = settings.output_stride
        self.conv = convolution(round_widths(settings)[-1], settings.width // 3)
        self.readout = nn.Conv2d(settings.width // 3, 1, 1)
        # Start low on the sigmoid, where it has room to rise to a peak.
        nn.init.constant_(self.get_parameter("readout.bias"), -4.0)

    def forward(self, decoded: Tensor) -> Tensor:
        """(batch, channels, rows, columns) at stride 4 → scores (batch, rows, columns)."""
        if self.output_stride < 4:
            decoded = enlarge(decoded)
        # The readout is linear, so it goes before the authors' last enlargement.
        scores = self.readout(self.conv(decoded).relu())
        return (enlarge(scores) if self.output_stride < 2 else scores)[:, 0]


def round_widths(settings: Settings) -> tuple[int, int, int, int]:
    """The channels that each round gives."""
    return 4 * settings.width, 2 * settings.width, settings.width, 2 * settings.width // 3


def convolution(given: int, wanted: int) -> nn.Conv2d:
    conv = nn.Conv2d(given, wanted, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(conv.weight)  # no norm follows, so the weights must keep the scale
    return conv


def enlarge(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2, mode="bilinear")


def stack_taps(kernel: Tensor) -> Tensor:
    """A 3D kernel (wanted, given, time, rows, columns) as the 2D one for stacked time steps."""
    return kernel.transpose(1, 2).flatten(1, 2)


def _stack(tokens: Tensor, steps: int) -> Tensor:
    """(batch, time, rows, columns, channels) → (batch × groups, steps × channels, rows, columns).

    Time steps that fill no whole group are dropped, as a strided convolution drops them.
    """
    groups = tokens[:, : tokens.shape[1] // steps * steps].unflatten(1, (-1, steps)).flatten(0, 1)
    return groups.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)
