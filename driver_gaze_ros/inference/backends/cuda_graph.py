"""PyTorch on a GPU in half precision, with the whole network replayed as one CUDA graph."""

from pathlib import Path

import torch
from torch import Tensor

from driver_gaze_ros.inference.backends import gpu
from driver_gaze_ros.inference.backends.backend import Run
from driver_gaze_ros.inference.backends.engine_cache import EngineCache
from driver_gaze_ros.inference.backends.export import HalfExportWrapper
from driver_gaze_ros.inference.backends.self_check import output_names

_WARM_UP_RUNS = 3

depends_on = gpu.describe


def build(artefact: EngineCache, folder: Path) -> None:
    """A captured graph cannot be stored, so the artefact holds just the self-check."""


def load(artefact: EngineCache, threads: int) -> Run:
    torch.set_num_threads(threads)
    served = HalfExportWrapper(artefact.checkpoint, artefact.device)
    slots, graph = served.example, torch.cuda.CUDAGraph()
    with (
        torch.cuda.device(artefact.device),
        torch.no_grad(),
        torch.backends.cudnn.flags(enabled=True, benchmark=True),
    ):
        # cuDNN chooses its kernels, and libraries allocate, on first use: not while capturing.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_RUNS):
                served(*slots.values())
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            outputs = served(*slots.values())

    # The graph holds only the addresses of the weights, so this keeps their owner alive.
    def replay(owner: HalfExportWrapper = served) -> tuple[Tensor, ...]:
        graph.replay()
        return outputs

    return gpu.runner(slots, replay, output_names(artefact.folder))
