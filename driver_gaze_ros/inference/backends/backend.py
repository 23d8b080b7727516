"""The one interface behind which every model runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from driver_gaze_ros.core.errors import ModelError

Sample = dict[str, np.ndarray]  # a network's inputs by name
Outputs = dict[str, np.ndarray]
# From a batch of one, as arrays or as tensors on the backend's device, to the network's outputs.
Run = Callable[[dict[str, Any]], Outputs]


class Kind(NamedTuple):
    module: str  # in this package; one that compiles has `depends_on`, `build` and `load`
    device: str  # "cpu", "cuda" or "any"
    precision: str


KINDS = {
    "onnx": Kind("onnx_runtime", "cpu", "fp32"),
    "onnx_int8": Kind("onnx_runtime", "cpu", "int8"),
    "cuda": Kind("cuda_graph", "cuda", "fp16"),
    "tensorrt": Kind("tensor_rt", "cuda", "fp16"),
    "eager": Kind("eager", "any", "fp32"),
}


class BackendError(ModelError):
    """One backend cannot run a model that another may."""


@dataclass
class Backend:
    """`passed_over` says what was wrong with each faster backend that `auto` tried first."""

    name: str
    device: str
    threads: int
    _run: Run
    passed_over: list[str] = field(default_factory=list)

    @property
    def precision(self) -> str:
        return KINDS[self.name].precision

    def __call__(self, sample: Sample) -> Outputs:
        """The outputs for one sample. A `log_density` becomes a `density` that sums to 1."""
        batch = {name: array[None] for name, array in sample.items()}
        outputs = {name: array[0] for name, array in self._run(batch).items()}
        if "log_density" not in outputs:
            return outputs
        density = np.exp(outputs.pop("log_density"))
        if not 0 < (total := density.sum()) < np.inf:
            raise BackendError(
                f"The model gave no density in {self.precision}. Try the eager backend: if that "
                "gives none either, the weights are at fault."
            )
        return outputs | {"density": density / total}

    def close(self) -> None:
        """Drop the model, and hand its GPU memory back to other programs."""
        del self._run
        if self.device != "cpu":
            import torch

            torch.cuda.empty_cache()
