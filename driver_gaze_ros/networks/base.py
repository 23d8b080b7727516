"""What every network has in common."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

import torch
from torch import nn

from driver_gaze_ros.core.errors import SettingError
from driver_gaze_ros.networks.header import Inputs

Losses = dict[str, torch.Tensor]


class Network(nn.Module):
    """Maps the tensors named by `inputs` to a log density (batch, rows, columns).

    The grid spans the whole camera frame, whatever its aspect ratio, and the density sums to 1.
    `settings` are the constructor's arguments, as JSON values. A constructor downloads nothing.
    """

    inputs: Inputs
    settings: dict[str, Any]
    settings_class: ClassVar[type | None] = None  # names the arguments, if the constructor does not

    @classmethod
    def setting_names(cls) -> list[str]:
        return list(inspect.signature(cls.settings_class or cls).parameters)

    def load_pretrained(self) -> None:
        """Fetch published weights for the parts that have them, before training."""

    def load_backbone(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Take pretrained weights that cannot be fetched, and so come from the user."""
        raise SettingError("This network has no use for model.backbone. Leave it out.")

    def calibrate(self, batches: Iterable[Mapping[str, torch.Tensor]]) -> None:
        """Take what statistics the network keeps of its training samples, before training."""

    def outputs(self, **inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        """All that serving needs: `log_density`, and whatever else the network has to tell."""
        return {"log_density": self(**inputs)}

    def optimised_for_inference(self, device: str) -> "Network":
        """The same `outputs` for a batch of one, by less arithmetic on a "cpu" or "cuda" device.

        It may take this network apart, and cannot be trained or saved. The "cuda" form must bear
        fp16 autocast and graph capture, so it makes no tensor from Python values while it runs.
        """
        swap(self, Network, lambda part: part.optimised_for_inference(device))
        if device == "cuda":  # kernels in the order that tensor cores read
            nn.utils.convert_conv2d_weight_memory_format(self, torch.channels_last)
            nn.utils.convert_conv3d_weight_memory_format(self, torch.channels_last_3d)
        return self

    def training_pass(
        self, truth: torch.Tensor, **inputs: torch.Tensor
    ) -> tuple[torch.Tensor, Losses]:
        """The log density, whose KLD is the loss, and any terms of the network's own to add."""
        return self(**inputs), {}

    def pick(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Those that are this network's inputs."""
        return {name: tensors[name] for name in self.inputs.shapes()}

    def example_inputs(self) -> dict[str, torch.Tensor]:
        """One blank sample, for tracing."""
        return {
            name: torch.zeros(1, *shape, dtype=getattr(torch, dtype))
            for name, (shape, dtype) in self.inputs.shapes().items()
        }


def log_normalise(logits: torch.Tensor) -> torch.Tensor:
    """Turn scores (batch, rows, columns) into a log density, in fp32."""
    return logits.float().flatten(1).log_softmax(1).view_as(logits)


def full_precision(tensor: torch.Tensor) -> torch.autocast:
    """A context in which autocast leaves matrix products on this tensor's device alone."""
    return torch.autocast(tensor.device.type, enabled=False)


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
