"""The first six convolutions of C3D (Tran et al., 2015), and reading their published weights."""

import re
from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn

from driver_gaze_ros.core.errors import ModelError

GREY_LEVELS = 64  # to one unit of input
POOLS = ((1, 2, 2), (2, 2, 2), (1, 1, 1), (2, 2, 2), (1, 1, 1), (1, 1, 1))  # after each convolution


class C3D(nn.Sequential):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        widths = [channels, *(width * times for times in (1, 2, 4, 4, 8, 8))]
        for (given, wanted), pool in zip(pairwise(widths), POOLS, strict=True):
            self.extend([nn.Conv3d(given, wanted, 3, padding=1), nn.ReLU(inplace=True)])
            if max(pool) > 1:
                self.append(nn.MaxPool3d(pool))

    def forward(self, clip: Tensor) -> Tensor:
        """(batch, time, channels, side, side) → (batch, 8 · width, side / 8, side / 8)."""
        return super().forward(clip.transpose(1, 2)).amax(2)

    @torch.no_grad()
    def adopt(self, published: Mapping[str, Tensor]) -> None:
        """Take the first six kernels of a whole C3D. Its ports name them variously, but all in
        an order that counts up."""
        layers = [layer for layer in self if isinstance(layer, nn.Conv3d)]
        kernels = sorted((key for key in published if published[key].ndim == 5), key=_counting)
        keys = [(key, key.removesuffix("weight") + "bias") for key in kernels[: len(layers)]]
        found = [published[kernel].shape for kernel, bias in keys if bias in published]
        if found != [layer.weight.shape for layer in layers]:
            raise ModelError(
                "model.backbone does not begin with this network's six convolutions. Name C3D's "
                "weights, and leave model.settings.width at 64."
            )
        for layer, (kernel, bias) in zip(layers, keys, strict=True):
            # They were learnt on grey levels. With biases scaled as our input is, so is every
            # feature, and nothing else changes.
            layer.load_state_dict(
                {"weight": published[kernel], "bias": published[bias] / GREY_LEVELS}
            )


def _counting(key: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(4), key)
