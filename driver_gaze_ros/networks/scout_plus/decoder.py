"""From the encoders' features to a score for each pixel, and from those to a log density."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.functional import gaussian_blur

from driver_gaze_ros.networks.base import full_precision, log_normalise
from driver_gaze_ros.networks.layers import UpsampleConv
from driver_gaze_ros.networks.scout_plus.settings import BLOCKS, Settings

TIME_KERNELS = (1, 3, 5, 5)

_LATER_BLOCKS = (3, 2, 1)

_SIGMA_OF_SIDE = 2 / 224
_FLOOR = 1e-20  # of the peak; it only keeps the logarithm finite


class Decoder(nn.Module):
    """Each round appends a block's features along time, convolves, and upsamples by two.

    The authors' 3D kernels stride through time by their own length. That is a 2D convolution of
    time steps stacked as channels, which every runtime does faster.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(
            convolution(steps * settings.channels(block), out_channels)
            for block, steps, out_channels in zip(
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
                earlier = upsample(decoded).permute(0, 2, 3, 1).unflatten(0, (tokens.shape[0], -1))
                tokens = torch.cat([earlier.to(tokens.dtype), tokens], 1)
            decoded = conv(_stack(tokens, steps)).relu()
        return self.head(decoded)


class Head(nn.Module):
    """The last round and the readout. Each doubling of `output_stride` drops one upsampling."""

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
            decoded = upsample(decoded)
        # The readout is linear, so it goes before the authors' last upsampling.
        scores = self.readout(self.conv(decoded).relu())
        return (upsample(scores) if self.output_stride < 2 else scores)[:, 0]


def round_widths(settings: Settings) -> tuple[int, int, int, int]:
    """The output channels of each round."""
    return 4 * settings.width, 2 * settings.width, settings.width, 2 * settings.width // 3


def convolution(in_channels: int, out_channels: int) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(conv.weight)  # no norm follows, so the weights must keep the scale
    return conv


def upsample(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2, mode="bilinear")


def stack_taps(kernel: Tensor) -> Tensor:
    """A 3D kernel (out, in, time, rows, columns) as the 2D one for stacked time steps."""
    return kernel.transpose(1, 2).flatten(1, 2)


def _stack(tokens: Tensor, steps: int) -> Tensor:
    """(batch, time, rows, columns, channels) → (batch × groups, steps × channels, rows, columns).

    Time steps that fill no whole group are dropped, as a strided convolution drops them.
    """
    groups = tokens[:, : tokens.shape[1] // steps * steps].unflatten(1, (-1, steps)).flatten(0, 1)
    return groups.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)


class MapDecoder(nn.Module):
    """The decoder of the map-only variant.

    The authors copy one channel of map features into every channel and time step of every block.
    Weights that multiply copies of one number act as their sum, so this holds only the sums. They
    are its parameters, initialised for their own fan-in, so Adam trains them like any others.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        first, second, third, fourth = round_widths(settings)
        widths = (first, 2 * second, third, fourth)  # the second round gives two time steps
        self.from_map = nn.ModuleList(convolution(1, out_channels) for out_channels in widths)
        self.rounds = nn.ModuleList(
            UpsampleConv(convolution(in_channels, out_channels).weight, settings.grid(block + 1))
            for block, in_channels, out_channels in zip(
                _LATER_BLOCKS, widths[:-1], widths[1:], strict=True
            )
        )
        self.head = Head(settings)

    def forward(self, map_features: dict[int, Tensor]) -> Tensor:
        """By block, (batch, 1, rows, columns) → scores (batch, rows, columns)."""
        start, *later = self.from_map
        decoded = start(map_features[4]).relu()
        for block, conv, from_map in zip(_LATER_BLOCKS, self.rounds, later, strict=True):
            decoded = (conv(decoded) + from_map(map_features[block])).relu()
        return self.head(decoded)


def fold_map_decoder(kernels: Sequence[Tensor]) -> dict[str, Tensor]:
    """`MapDecoder`'s weights from the authors' four (out, in, time, 3, 3) kernels."""

    def summed(taps: Tensor) -> Tensor:
        return taps.sum((1, 2))[:, None]

    first, second, third, fourth = kernels
    # The first round's time steps are all the same, D. With M for the map's features, the
    # second reads (D, D, D) and (D, M, M), the third (D₁, D₂, M, M, M), the last (D, M, M, M, M).
    second_from_map = summed(second[:, :, 1:])
    return {
        "from_map.0.weight": summed(first),
        "rounds.0.weight": torch.cat([second.sum(2), second[:, :, 0]]),
        "from_map.1.weight": torch.cat([torch.zeros_like(second_from_map), second_from_map]),
        "rounds.1.weight": stack_taps(third[:, :, :2]),
        "from_map.2.weight": summed(third[:, :, 2:]),
        "rounds.2.weight": fourth[:, :, 0],
        "from_map.3.weight": summed(fourth[:, :, 1:]),
    }


class LogDensity(nn.Module):
    """The authors' sigmoid and blur. They blur for the loss and for scoring, so inference does."""

    blur_rows: Tensor
    blur_columns: Tensor

    def __init__(self, grid: tuple[int, int], blur: bool) -> None:
        super().__init__()
        self.blur = blur
        self.register_buffer("blur_rows", _blur_matrix(grid[0]), persistent=False)
        self.register_buffer("blur_columns", _blur_matrix(grid[1]).T, persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        """(batch, rows, columns) → the same shape."""
        log_saliency = -F.softplus(-scores.float())  # ONNX's log-sigmoid loses the far tail
        if self.blur:
            saliency = (log_saliency - log_saliency.detach().amax((1, 2), keepdim=True)).exp()
            with full_precision(saliency):  # half precision would lose the tails
                log_saliency = (self.blur_rows @ saliency @ self.blur_columns + _FLOOR).log()
        return log_normalise(log_saliency)


def _blur_matrix(size: int) -> Tensor:
    """A Gaussian blur along one axis, as a matrix: far faster than a one-channel convolution."""
    sigma = _SIGMA_OF_SIDE * size
    taps = 2 * math.ceil(round(2.5 * sigma, 6)) + 1
    return gaussian_blur(torch.eye(size)[None], [1, taps], [sigma])[0]
