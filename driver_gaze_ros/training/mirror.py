"""Mirroring samples left to right, for training."""

from collections.abc import Callable

import torch
from torch import Tensor


def _pictures(frames: Tensor) -> Tensor:
    return frames.flip(-2)


MIRRORS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(("clip", "video", "classes"), _pictures),
    **dict.fromkeys(("truth", "patch"), lambda maps: maps.flip(-1)),
    "flow": lambda wheel: _pictures(wheel)[..., [0, 2, 1]],  # see `flow_image`
    "travel": lambda rows: rows * rows.new_tensor([1, 1, -1]),
}


def mirror_some(batch: dict[str, Tensor]) -> None:
    """Mirror each sample of the batch, in place, with a chance of one half."""
    chosen = (torch.rand(len(batch["truth"])) < 0.5).to(batch["truth"].device)
    for name, values in batch.items():
        values[chosen] = MIRRORS[name](values[chosen])
