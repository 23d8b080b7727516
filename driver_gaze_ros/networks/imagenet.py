"""The input that encoders pretrained on ImageNet expect."""

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn


class Normalise(nn.Module):
    """RGB grey levels (…, columns, 3) → floats of about unit size."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in (("mean", IMAGENET_DEFAULT_MEAN), ("deviation", IMAGENET_DEFAULT_STD)):
            self.register_buffer(name, 255 * torch.tensor(values), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # A row at a time: ONNX Runtime is ten times slower over an axis as short as three.
        mean, deviation = (each.tile(pixels.shape[-2]) for each in (self.mean, self.deviation))
        return ((pixels.flatten(-2).float() - mean) / deviation).view_as(pixels)


class AsFloat(nn.Module):
    """What is left of `Normalise` once the next layer's weights have taken it in."""

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.float()
