"""What every network has in common."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import nn

from driver_gaze_ros.networks.header import Inputs


class Network(nn.Module):
    """Maps the tensors named by `inputs` to a log density (batch, rows, columns).

    The grid spans the whole camera frame, whatever its aspect ratio, and the density sums to 1.
    `settings` are the constructor's arguments, as JSON values. A constructor downloads nothing.
    """

    inputs: Inputs
    settings: dict[str, Any]

    @classmethod
    def setting_names(cls) -> list[str]:
        return list(inspect.signature(cls).parameters)

    def load_pretrained(self) -> None:
        """Fetch published weights for the parts that have them, before training."""

    def calibrate(self, batches: Iterable[Mapping[str, torch.Tensor]]) -> None:
        """Take what statistics the network keeps of its training samples, before training."""

    def outputs(self, **inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        """All that serving needs: `log_density`, and whatever else the network has to tell."""
        return {"log_density": self(**inputs)}

    def example_inputs(self) -> dict[str, torch.Tensor]:
        """One blank sample, for tracing."""
        return {
            name: torch.zeros(1, *shape, dtype=getattr(torch, dtype))
            for name, (shape, dtype) in self.inputs.shapes().items()
        }


def log_normalise(logits: torch.Tensor) -> torch.Tensor:
    """Turn scores (batch, rows, columns) into a log density."""
    return logits.flatten(1).log_softmax(1).view_as(logits)
