"""ONNX Runtime on a CPU, in fp32 or int8. Only building needs torch."""

from pathlib import Path

import onnxruntime

from driver_gaze_ros.inference.backends.backend import Run
from driver_gaze_ros.inference.backends.dummy_input import dummy_input
from driver_gaze_ros.inference.backends.engine_cache import EngineCache

_MODEL = "model.onnx"
_CALIBRATION_SEEDS = range(1, 5)  # never the self-check's own sample

onnxruntime.disable_telemetry_events()


def depends_on(device: str) -> tuple[str, ...]:
    return (onnxruntime.__version__,)


def build(artefact: EngineCache, folder: Path) -> None:
    import torch

    from driver_gaze_ros.inference.backends.export import ExportWrapper

    served = ExportWrapper(artefact.checkpoint, "cpu")
    values = tuple(served.example.values())
    torch.onnx.export(
        served,
        values,
        folder / _MODEL,
        input_names=list(served.example),
        output_names=list(served.by_name(*values)),
        dynamo=True,
        external_data=False,
        verbose=False,
    )
    if artefact.precision == "int8":
        from driver_gaze_ros.inference.backends.quantise import quantise

        samples = (dummy_input(served.network.inputs, seed) for seed in _CALIBRATION_SEEDS)
        exact = (folder / _MODEL).rename(folder / "fp32.onnx")
        quantise(exact, folder / _MODEL, ({k: v[None] for k, v in s.items()} for s in samples))
        exact.unlink()


def load(artefact: EngineCache, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that went on spinning between frames would take a core from the other nodes.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(
        artefact.folder / _MODEL, options, providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(zip(names, session.run(names, batch), strict=True))
