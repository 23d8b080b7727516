"""Turning a trained network into its fast form."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

Part = TypeVar("Part", bound=nn.Module)


@torch.no_grad()
def swap(network: nn.Module, kind: type[Part], faster: Callable[[Part], nn.Module]) -> None:
    """Replace each of the network's parts of this kind by what `faster` makes of it."""
    for name, part in list(network.named_children()):
        if isinstance(part, kind):
            network.add_module(name, faster(part))
        else:
            swap(part, kind, faster)


def channels_last(network: nn.Module) -> None:
    """Put its kernels in the order that a GPU's tensor cores read."""
    nn.utils.convert_conv2d_weight_memory_format(network, torch.channels_last)
    nn.utils.convert_conv3d_weight_memory_format(network, torch.channels_last_3d)
