"""The plain network in PyTorch and fp32: the baseline, and the judge of the other backends."""

from pathlib import Path
from typing import Any

import torch

from driver_gaze_ros.inference.backends.backend import Backend, Outputs
from driver_gaze_ros.networks.checkpoint import load_checkpoint


def load(checkpoint: Path, device: str, threads: int = 0) -> Backend:
    if threads:
        torch.set_num_threads(threads)
    network = load_checkpoint(checkpoint).to(device)

    @torch.inference_mode()
    def run(batch: dict[str, Any]) -> Outputs:
        tensors = {name: torch.as_tensor(value, device=device) for name, value in batch.items()}
        return {name: value.cpu().numpy() for name, value in network.outputs(**tensors).items()}

    return Backend("eager", device, torch.get_num_threads(), run)
