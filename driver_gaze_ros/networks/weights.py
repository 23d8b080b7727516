"""Reading weights that a user supplies, without running anything that they hold."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from driver_gaze_ros.core.errors import ModelError


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A safetensors file or PyTorch state dict."""
    refusal = (
        f"{path} is not a plain state dict: it is damaged, or holds objects that are unsafe to "
        "load. Download it again, or save `model.state_dict()` alone."
    )
    if not path.is_file():
        raise ModelError(f"There are no weights at {path}. Check the path.")
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        SafetensorError,
        EOFError,
        LookupError,
        OSError,
        RuntimeError,
        ValueError,
    ):
        raise ModelError(refusal) from None
    if not isinstance(stored, dict) or not all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in stored.items()
    ):
        raise ModelError(refusal)
    return stored
