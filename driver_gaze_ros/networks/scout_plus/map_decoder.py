"""The decoder of the map-only variant, with the repetition in its inputs folded away.

The authors copy one channel of map features into every channel and time step of every block.
Weights that meet copies of one number act as their sum, so this decoder holds only the sums. They
are its parameters, initialised for their own fan-in, so Adam moves them like any others.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from driver_gaze_ros.networks.enlarging import EnlargeAndConvolve
from driver_gaze_ros.networks.scout_plus.decoder import Head, convolution, round_widths, stack_taps
from driver_gaze_ros.networks.scout_plus.settings import Settings

_LATER_BLOCKS = (3, 2, 1)


class MapDecoder(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        first, second, third, fourth = round_widths(settings)
        widths = (first, 2 * second, third, fourth)  # the second round gives two time steps
        self.from_map = nn.ModuleList(convolution(1, wanted) for wanted in widths)
        self.rounds = nn.ModuleList(
            EnlargeAndConvolve(convolution(given, wanted).weight, settings.grid(block + 1))
            for block, given, wanted in zip(_LATER_BLOCKS, widths[:-1], widths[1:], strict=True)
        )
        self.head = Head(settings)

    def forward(self, roads: dict[int, Tensor]) -> Tensor:
        """By block, (batch, 1, rows, columns) → scores (batch, rows, columns)."""
        start, *later = self.from_map
        decoded = start(roads[4]).relu()
        for block, conv, from_map in zip(_LATER_BLOCKS, self.rounds, later, strict=True):
            decoded = (conv(decoded) + from_map(roads[block])).relu()
        return self.head(decoded)


def fold(kernels: Sequence[Tensor]) -> dict[str, Tensor]:
    """`MapDecoder`'s weights from the authors' four (wanted, given, time, 3, 3) kernels."""

    def summed(taps: Tensor) -> Tensor:
        return taps.sum((1, 2))[:, None]

    first, second, third, fourth = kernels
    # The first round's time steps are all one picture, D. With M for the map's features, the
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
