"""Turning an ONNX model's costly layers into int8."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import InferenceSession
from onnxruntime.quantization import quantize_dynamic

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.inference.backends.backend import Sample

LEAST_CC = 0.99
_LEAST_PRODUCTS = 10_000_000  # in a layer: with fewer, int8 only costs accuracy


def quantise(source: Path, target: Path, samples: Iterable[Sample]) -> None:
    """Only large linear layers gain. The density for each of the samples must still correlate
    with the exact one by `LEAST_CC`."""
    model = onnx.load(source)
    if not (layers := _costly_layers(model.graph)):
        raise ModelError("This model has no layer that int8 would speed up. Use the onnx backend.")
    del model.graph.value_info[:]  # ONNX Runtime 1.23 transposes weights, but not these shapes
    quantize_dynamic(
        model,
        target,
        op_types_to_quantize=["MatMul"],
        nodes_to_quantize=layers,
        per_channel=True,
        reduce_range=True,  # weights of 8 bits overflow on an x86 CPU without VNNI
    )
    if not _agree(source, target, samples):
        raise ModelError("In int8 this model's answers change too much. Use the onnx backend.")


def _costly_layers(graph: onnx.GraphProto) -> list[str]:
    """Linear layers alone: other constant matrices blur and transform, and must stay exact."""
    shapes = {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    weights = {weight.name: list(weight.dims) for weight in graph.initializer}
    suffixes = {"MatMul": "", "Gemm": "_MatMul"}  # the quantiser splits a Gemm, and so renames it
    return [
        node.name + suffixes[node.op_type]
        for node in graph.node
        if node.op_type in suffixes
        and node.input[1] in weights
        and any(note.value.endswith("aten.linear.default") for note in node.metadata_props)
        and math.prod(shapes[node.input[0]][:-1] + weights[node.input[1]]) >= _LEAST_PRODUCTS
    ]


def _agree(source: Path, target: Path, samples: Iterable[Sample]) -> bool:
    sessions = [
        InferenceSession(path, providers=["CPUExecutionProvider"]) for path in (source, target)
    ]
    for sample in samples:
        densities = [np.exp(each.run(["log_density"], sample)[0]).ravel() for each in sessions]
        if not np.corrcoef(densities)[0, 1] >= LEAST_CC:
            return False
    return True
