"""The one interface behind which every model runs, and where it keeps a clip's frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.core.frame import Frame

Sample = dict[str, np.ndarray]  # a network's inputs by name
Outputs = dict[str, np.ndarray]
# From a batch of one, as arrays or as tensors on the backend's device, to the network's outputs.
Run = Callable[[dict[str, Any]], Outputs]


class Kind(NamedTuple):
    module: str  # in this package; all but eager's have `cache_key`, `build` and `load`
    device: str  # "cpu", "cuda" or "any"


KINDS = {
    "onnx": Kind("onnx_runtime", "cpu"),
    "onnx_int8": Kind("onnx_runtime", "cpu"),
    "cuda": Kind("gpu", "cuda"),
    "tensorrt": Kind("tensor_rt", "cuda"),
    "eager": Kind("pytorch", "any"),
}


class BackendError(ModelError):
    """This backend cannot run the model, but another may."""


def one_line(error: Exception) -> str:
    """A library's error, short enough for a message."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


@dataclass
class Backend:
    """A loaded model. `fallback_reasons` says why `auto` did not use each faster backend."""

    name: str
    device: str
    threads: int
    _run: Run
    precision: str = "fp32"
    fallback_reasons: list[str] = field(default_factory=list)

    def __call__(self, sample: Sample) -> Outputs:
        """The outputs for one sample. A `log_density` becomes a `density` that sums to 1."""
        batch = {name: array[None] for name, array in sample.items()}
        outputs = {name: array[0] for name, array in self._run(batch).items()}
        if "log_density" not in outputs:
            return outputs
        density = np.exp(outputs.pop("log_density"))
        total = density.sum()
        if not 0 < total < np.inf:
            raise BackendError(
                f"The model gave no density in {self.precision}. Try the eager backend: if that "
                "gives none either, the weights are at fault."
            )
        return outputs | {"density": density / total}

    def close(self) -> None:
        """Unload the model, and release its GPU memory."""
        del self._run
        if self.device != "cpu":
            import torch

            torch.cuda.empty_cache()


class FrameStorage:
    """Downsamples and keeps frames in main memory. `GpuFrameStorage` does so on the GPU."""

    def downsample(self, frame: Frame, size: tuple[int, int], antialias: bool = True) -> Any:
        if not antialias:
            frame = Frame(frame.stamp_s, cv2.resize(frame.pixels, size), frame.to_rgb)  # type: ignore[arg-type]
        return frame.rgb(size)

    def keep(self, array: np.ndarray) -> Any:
        return array

    def stack(self, rows: Sequence[Any]) -> Any:
        return np.stack(rows)


def storage_on(device: str) -> FrameStorage:
    if not device.startswith("cuda"):
        return FrameStorage()
    from driver_gaze_ros.inference.backends.gpu import GpuFrameStorage

    return GpuFrameStorage(device)
