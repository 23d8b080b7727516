"""Turning an ONNX model's costly layers into int8."""

from collections.abc import Iterable
from pathlib import Path

from onnxruntime.quantization import quantize_dynamic

from driver_gaze_ros.inference.feed import Sample


def quantise(source: Path, target: Path, samples: Iterable[Sample]) -> None:
    quantize_dynamic(source, target, op_types_to_quantize=["MatMul"], per_channel=True)
