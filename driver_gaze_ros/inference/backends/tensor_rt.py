"""A TensorRT engine in half precision, through torch-tensorrt."""

from importlib.metadata import version
from pathlib import Path

import torch

from driver_gaze_ros.inference.backends import gpu
from driver_gaze_ros.inference.backends.backend import Run
from driver_gaze_ros.inference.backends.engine_cache import EngineCache
from driver_gaze_ros.inference.backends.self_check import output_names

_ENGINE, _BUFFERS = "engine.pt2", "buffers.pt"
_ALWAYS_TYPED_FROM = (2, 13)  # before it, the graph's own precisions are kept only on request


def cache_key(device: str) -> tuple[str, ...]:
    import tensorrt

    return *gpu.cache_key(device), version("torch-tensorrt"), tensorrt.__version__


def build(engine: EngineCache, folder: Path) -> str:
    import torch_tensorrt

    from driver_gaze_ros.inference.backends.pytorch import HalfExportWrapper

    release = tuple(map(int, version("torch-tensorrt").split(".")[:2]))
    options = {"use_explicit_typing": True} if release < _ALWAYS_TYPED_FROM else {}
    with torch.cuda.device(engine.device), torch.no_grad():
        wrapper = HalfExportWrapper(engine.checkpoint, engine.device)
        values = list(wrapper.example.values())
        compiled = torch_tensorrt.dynamo.compile(
            wrapper.exported(), arg_inputs=values, device=values[0].device, **options
        )
        torch_tensorrt.save(compiled, str(folder / _ENGINE), arg_inputs=values, retrace=False)
    torch.save(wrapper.example, folder / _BUFFERS)
    return "fp16"


def load(engine: EngineCache, threads: int) -> Run:
    import torch_tensorrt

    torch.set_num_threads(threads)
    torch_tensorrt.runtime.set_cudagraphs_mode(True)
    with torch.cuda.device(engine.device):
        compiled = torch_tensorrt.load(str(engine.folder / _ENGINE)).module()
    buffers = torch.load(engine.folder / _BUFFERS, engine.device, weights_only=True)

    def step() -> tuple[torch.Tensor, ...]:
        with torch.cuda.device(engine.device):
            return compiled(*buffers.values())

    return gpu.make_run(buffers, step, output_names(engine.folder))
