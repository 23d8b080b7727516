"""Running a checkpoint: ONNX Runtime on a CPU, PyTorch on a GPU."""

import ctypes
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from driver_gaze_ros.errors import ModelError, SettingError, did_you_mean
from driver_gaze_ros.inference.feed import Outputs, Sample
from driver_gaze_ros.inference.onnx_cache import cached_onnx

BACKENDS = ("auto", "onnx", "eager")
DEVICE_PATTERN = r"auto|cpu|cuda(:\d+)?"

_Run = Callable[[Sample], Outputs]


@dataclass
class Backend:
    name: str
    device: str
    _run: _Run

    def __call__(self, sample: Sample) -> Outputs:
        """The network's outputs for one sample, with a `density` (rows, columns) that sums to 1."""
        batch = {name: array[np.newaxis] for name, array in sample.items()}
        outputs = {name: array[0] for name, array in self._run(batch).items()}
        density = np.exp(outputs.pop("log_density"))
        return outputs | {"density": density / density.sum()}

    def close(self) -> None:
        """Drop the model, and hand its GPU memory back to other programs."""
        del self._run
        if self.device != "cpu":
            import torch

            torch.cuda.empty_cache()


def load_backend(
    checkpoint: Path, backend: str = "auto", device: str = "auto", threads: int = 1
) -> Backend:
    if backend not in BACKENDS:
        raise SettingError(f"There is no backend '{backend}'. {did_you_mean(backend, BACKENDS)}")
    if not re.fullmatch(DEVICE_PATTERN, device):
        raise SettingError(f"There is no device '{device}'. Use auto, cpu, cuda or cuda:N.")
    if device == "auto":
        device = "cuda" if backend != "onnx" and _gpu_count() else "cpu"
    if backend == "auto":
        backend = "onnx" if device == "cpu" else "eager"
    if device != "cpu":
        if backend == "onnx":
            raise SettingError("The onnx backend runs on the CPU. Set the backend to auto.")
        if int(device.partition(":")[2] or 0) >= _gpu_count():
            raise ModelError(
                f"PyTorch sees no GPU '{device}'. Install a CUDA build of torch that suits the "
                "driver, or set the device to cpu."
            )
    run = _onnx(checkpoint, threads) if backend == "onnx" else _eager(checkpoint, device, threads)
    return Backend(backend, device, run)


def _gpu_count() -> int:
    # Importing torch costs seconds and hundreds of megabytes, so look for a driver first.
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _onnx(checkpoint: Path, threads: int) -> _Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning between frames would take a core from the other nodes.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(
        cached_onnx(checkpoint), options, providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(zip(names, session.run(names, batch), strict=True))


def _eager(checkpoint: Path, device: str, threads: int) -> _Run:
    import torch

    from driver_gaze_ros.networks.checkpoint import load_checkpoint

    torch.set_num_threads(threads)
    network = load_checkpoint(checkpoint).to(device)

    @torch.inference_mode()
    def run(batch: Sample) -> Outputs:
        tensors = {name: torch.from_numpy(array).to(device) for name, array in batch.items()}
        return {name: value.cpu().numpy() for name, value in network.outputs(**tensors).items()}

    return run
