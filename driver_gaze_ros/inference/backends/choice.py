"""Choosing the fastest backend that is right."""

import ctypes
import logging
import re
from importlib.util import find_spec
from pathlib import Path

import cv2

from driver_gaze_ros.core.errors import ModelError, SettingError, did_you_mean
from driver_gaze_ros.inference.backends.backend import KINDS, Backend, BackendError
from driver_gaze_ros.inference.backends.engine_cache import EngineCache
from driver_gaze_ros.networks.header import read_header

BACKENDS = ("auto", *KINDS)
_MOST_THREADS = 8

logger = logging.getLogger(__name__)


def load_backend(
    checkpoint: Path,
    backend: str = "auto",
    device: str = "auto",
    threads: int = 0,
    *,
    rebuild: bool = False,
) -> Backend:
    """A backend that has passed its self-check. With no `threads`, a model of clips takes the
    cores there are, and a lighter one takes one."""
    threads = threads or _threads_for(checkpoint)
    if backend not in BACKENDS:
        raise SettingError(f"There is no backend '{backend}'. {did_you_mean(backend, BACKENDS)}")
    device = _device(device, needed="any" if backend == "auto" else KINDS[backend].device)
    if backend == "tensorrt" and not has_tensorrt():
        raise BackendError("The tensorrt backend needs torch-tensorrt. See docs/install.md.")
    *preferred, last = _fastest_first(checkpoint, device) if backend == "auto" else [backend]
    passed_over = []
    for name in preferred:
        try:
            chosen = _load(checkpoint, name, device, threads, rebuild)
            break
        except BackendError as error:
            logger.warning("%s Trying the next backend.", error)
            passed_over.append(str(error))
    else:
        chosen = _load(checkpoint, last, device, threads, rebuild)
    chosen.passed_over = passed_over
    return chosen


def gpu_count() -> int:
    # Importing torch costs seconds and hundreds of megabytes, so look for a driver first.
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def has_tensorrt() -> bool:
    return find_spec("torch_tensorrt") is not None


def _fastest_first(checkpoint: Path, device: str) -> list[str]:
    if device == "cpu":
        return ["onnx", "eager"]
    # An engine takes minutes to build, which nobody should meet by surprise before a drive.
    built = has_tensorrt() and EngineCache(checkpoint, "tensorrt", device).is_built
    return ["tensorrt", "cuda", "eager"] if built else ["cuda", "eager"]


def _device(asked: str, needed: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", asked):
        raise SettingError(f"There is no device '{asked}'. Use auto, cpu, cuda or cuda:N.")
    device = asked
    if asked == "auto":
        device = needed if needed != "any" else "cuda" if gpu_count() else "cpu"
    if needed != "any" and not device.startswith(needed):
        raise SettingError(f"That backend runs on {needed}, not {asked}. Set one of them to auto.")
    if device != "cpu" and int(device.partition(":")[2] or 0) >= gpu_count():
        raise ModelError(
            f"PyTorch sees no GPU '{device}'. Install a CUDA build of torch that suits the "
            "driver, or set the device and the backend to auto."
        )
    return device


def _threads_for(checkpoint: Path) -> int:
    inputs = read_header(checkpoint).inputs
    heavy = inputs.video or inputs.clip_length > 1
    return min(cv2.getNumberOfCPUs(), _MOST_THREADS) if heavy else 1


def _load(checkpoint: Path, name: str, device: str, threads: int, rebuild: bool) -> Backend:
    if name == "eager":
        from driver_gaze_ros.inference.backends import eager

        return eager.load(checkpoint, device, threads)
    artefact = EngineCache(checkpoint, name, device)
    artefact.build(again=rebuild)
    return artefact.load(threads)
