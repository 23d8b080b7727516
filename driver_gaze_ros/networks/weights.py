"""Other people's state dicts: reading them without running any code, and renaming their keys."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from driver_gaze_ros.core.errors import ModelError

# timm and the SCOUT authors name a block's two linear layers; torchvision numbers them.
MLP_NAMES = {r"\.mlp\.fc1\.": ".mlp.0.", r"\.mlp\.fc2\.": ".mlp.3."}


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file or a PyTorch state dict."""
    message = (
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
        raise ModelError(message) from None
    if not isinstance(stored, dict) or not all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in stored.items()
    ):
        raise ModelError(message)
    return stored


def rename_keys(weights: Mapping[str, Tensor], rules: Mapping[str, str]) -> dict[str, Tensor]:
    """Apply every (pattern, replacement) to each key, in order."""
    renamed = {}
    for key, tensor in weights.items():
        for pattern, replacement in rules.items():
            key = re.sub(pattern, replacement, key)
        renamed[key] = tensor
    return renamed
