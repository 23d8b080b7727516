"""The trained decoder, for a batch of one, without the arithmetic that its inputs make needless."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from driver_gaze_ros.networks.enlarging import EnlargeAndConvolve
from driver_gaze_ros.networks.scout_plus.decoder import TIME_KERNELS, Decoder
from driver_gaze_ros.networks.scout_plus.settings import BLOCKS, TIME_STEPS, Settings


class LeanDecoder(nn.Module):
    """Each round's kernel, split by what its time steps meet.

    What was decoded before is convolved on its own small grid. A fused block is the same at every
    time step, so the weights that meet it act as their sum.
    """

    def __init__(self, decoder: Decoder, settings: Settings, fused: set[int]) -> None:
        super().__init__()
        self.first, *later = decoder.rounds
        self.head, self.fused, self.rounds = decoder.head, fused, nn.ModuleList()
        decoded = TIME_STEPS
        for block, steps, conv in zip(BLOCKS[-2::-1], TIME_KERNELS[1:], later, strict=True):
            taps = conv.get_parameter("weight").unflatten(1, (steps, -1))
            starts = range(0, decoded + TIME_STEPS - steps + 1, steps)
            self.rounds.append(
                nn.ModuleList(
                    _Step(taps, start, decoded, settings.grid(block + 1), block in fused)
                    for start in starts
                )
            )
            decoded = len(starts)

    def forward(self, features: dict[int, Tensor]) -> Tensor:
        """As `Decoder`."""
        deepest = features[4][0, : 1 if 4 in self.fused else None].permute(0, 3, 1, 2)
        decoded = self.first(deepest).relu().expand(TIME_STEPS, -1, -1, -1)
        for block, steps in zip(BLOCKS[-2::-1], self.rounds, strict=True):
            decoded = torch.cat([step(decoded, features[block][0]) for step in steps.children()])
        return self.head(decoded)


class _Step(nn.Module):
    """One time step of a round. It reads from `start` on, in the `decoded` earlier time steps
    followed by the block's own."""

    def __init__(
        self, taps: Tensor, start: int, decoded: int, grid: tuple[int, int], fused: bool
    ) -> None:
        super().__init__()
        earlier, own = taps.tensor_split([decoded - start], 1)
        own = own.sum(1, keepdim=True) if fused and own.numel() else own
        self.earlier, self.own = slice(start, start + earlier.shape[1]), own.shape[1]
        self.from_earlier = EnlargeAndConvolve(earlier.flatten(1, 2), grid)
        self.kernel = nn.Parameter(own.flatten(1, 2).contiguous())

    def forward(self, decoded: Tensor, tokens: Tensor) -> Tensor:
        """(time, channels, ·, ·), (time, rows, columns, channels) → (1, wanted, rows, columns)."""
        total = self.from_earlier(decoded[self.earlier].flatten(0, 1)[None])
        if self.own:
            stacked = tokens[: self.own].permute(1, 2, 0, 3).flatten(2)[None].permute(0, 3, 1, 2)
            total = total + F.conv2d(stacked, self.kernel, padding=1)
        return total.relu()
