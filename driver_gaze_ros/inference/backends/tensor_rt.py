"""A TensorRT engine in half precision, through torch-tensorrt."""

from importlib.metadata import version
from pathlib import Path

import torch

from driver_gaze_ros.inference.backends import gpu
from driver_gaze_ros.inference.backends.backend import Run
from driver_gaze_ros.inference.backends.engine_cache import EngineCache
from driver_gaze_ros.inference.backends.self_check import output_names

_ENGINE, _SLOTS = "engine.pt2", "slots.pt"
_ALWAYS_TYPED_FROM = (2, 13)  # before it, the graph's own precisions are kept only on request


def depends_on(device: str) -> tuple[str, ...]:
    import tensorrt

    return *gpu.describe(device), version("torch-tensorrt"), tensorrt.__version__


def build(artefact: EngineCache, folder: Path) -> None:
    import torch_tensorrt

    from driver_gaze_ros.inference.backends.export import HalfExportWrapper

    release = tuple(map(int, version("torch-tensorrt").split(".")[:2]))
    options = {"use_explicit_typing": True} if release < _ALWAYS_TYPED_FROM else {}
    with torch.cuda.device(artefact.device), torch.no_grad():
        served = HalfExportWrapper(artefact.checkpoint, artefact.device)
        values = list(served.example.values())
        engine = torch_tensorrt.dynamo.compile(
            served.exported(), arg_inputs=values, device=values[0].device, **options
        )
        torch_tensorrt.save(engine, str(folder / _ENGINE), arg_inputs=values, retrace=False)
    torch.save(served.example, folder / _SLOTS)


def load(artefact: EngineCache, threads: int) -> Run:
    import torch_tensorrt

    torch.set_num_threads(threads)
    torch_tensorrt.runtime.set_cudagraphs_mode(True)
    with torch.cuda.device(artefact.device):
        engine = torch_tensorrt.load(str(artefact.folder / _ENGINE)).module()
    slots = torch.load(artefact.folder / _SLOTS, artefact.device, weights_only=True)

    def step() -> tuple[torch.Tensor, ...]:
        with torch.cuda.device(artefact.device):
            return engine(*slots.values())

    return gpu.runner(slots, step, output_names(artefact.folder))
