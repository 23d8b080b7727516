"""Turning a trained network into its fast form."""

from collections.abc import Callable
from itertools import pairwise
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


def fold_batch_norms(network: Part) -> Part:
    """For networks in which a norm declared right after a convolution reads it, and alone does."""
    for parent in list(network.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.add_module(first, nn.utils.fuse_conv_bn_eval(conv, norm))
                parent.add_module(second, getattr(norm, "act", nn.Identity()))  # as timm's have
    return network
