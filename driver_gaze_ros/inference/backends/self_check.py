"""Comparing a backend's outputs for a dummy input with those of the eager backend."""

from pathlib import Path

import numpy as np

from driver_gaze_ros.inference.backends.backend import Backend, Outputs, Sample

# The largest total variation distance from eager's density.
TOLERANCE = {"fp32": 0.001, "fp16": 0.05, "int8": 0.1}


def store(folder: Path, sample: Sample, expected: Outputs) -> None:
    np.savez(folder / "sample.npz", **sample)  # type: ignore[arg-type]
    np.savez(folder / "expected.npz", **expected)  # type: ignore[arg-type]


def output_names(folder: Path) -> list[str]:
    """The names of the network's outputs, in the order in which a compiled model returns them."""
    with np.load(folder / "expected.npz") as expected:
        return sorted("log_density" if name == "density" else name for name in expected)


def find_mismatch(backend: Backend, folder: Path) -> str:
    """How its outputs differ from the stored ones, or "" if they are within tolerance."""
    with np.load(folder / "sample.npz") as sample, np.load(folder / "expected.npz") as stored:
        outputs, expected_outputs = backend(dict(sample)), dict(stored)
    for name, expected in expected_outputs.items():
        if outputs[name].shape != expected.shape:
            return f"its {name} has the wrong shape"
        distance = difference(outputs[name], expected)
        if not distance <= TOLERANCE[backend.precision]:  # which catches NaN too
            return f"its {name} is {distance:.1%} off eager's"
    return ""


def difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """Total variation distance for densities, and half the relative L1 error for other outputs.

    Positions may be near zero, so the error is relative to at least 1, the frame's half side.
    """
    return float(np.abs(actual - expected).sum() / (2 * max(np.abs(expected).sum(), 1)))
