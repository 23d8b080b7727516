"""What the GPU backends share: getting a sample onto the device, and the answer off it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from driver_gaze_ros.inference.backends.backend import Outputs, Run


def describe(device: str) -> tuple[str, ...]:
    """All of the hardware that a compiled model may depend on."""
    gpu = torch.cuda.get_device_properties(device)
    return gpu.name, f"{gpu.major}.{gpu.minor}", str(torch.version.cuda)


def upload(array: np.ndarray, device: str) -> Tensor:
    """Through pinned memory, so that the copy goes on while we do. PyTorch's allocator reuses
    the block, but not before the copy is done."""
    dtype = getattr(torch, array.dtype.name)
    pinned = torch.empty(array.shape, dtype=dtype, pin_memory=device != "cpu")
    pinned.numpy()[...] = array
    return pinned.to(device, non_blocking=True)


def runner(
    slots: Mapping[str, Tensor], step: Callable[[], Sequence[Tensor]], names: Sequence[str]
) -> Run:
    """`step` reads its inputs from `slots`, which stay where they are, and gives `names`."""

    @torch.no_grad()
    def run(batch: dict[str, Any]) -> Outputs:
        for name, slot in slots.items():
            value = batch[name]
            slot.copy_(value if isinstance(value, Tensor) else upload(value, str(slot.device)))
        return {name: value.cpu().numpy() for name, value in zip(names, step(), strict=True)}

    return run
