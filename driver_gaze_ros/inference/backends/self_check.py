"""Comparing a backend's answer for a fixed input with the one that eager gave."""

from pathlib import Path

import numpy as np

from driver_gaze_ros.inference.backends.backend import Backend, Outputs, Sample

# The share of attention that may lie elsewhere than eager has it.
TOLERANCE = {"fp32": 0.001, "fp16": 0.05, "int8": 0.1}


def store(folder: Path, sample: Sample, expected: Outputs) -> None:
    np.savez(folder / "sample.npz", **sample)  # type: ignore[arg-type]
    np.savez(folder / "expected.npz", **expected)  # type: ignore[arg-type]


def output_names(folder: Path) -> list[str]:
    """Of the network, in the order in which a compiled model gives them."""
    with np.load(folder / "expected.npz") as expected:
        return sorted("log_density" if name == "density" else name for name in expected)


def fault(backend: Backend, folder: Path) -> str:
    """What is wrong with its answer, or nothing."""
    with np.load(folder / "sample.npz") as sample, np.load(folder / "expected.npz") as stored:
        answer, expected = backend(dict(sample)), dict(stored)
    for name, wanted in expected.items():
        if answer[name].shape != wanted.shape:
            return f"its {name} has the wrong shape"
        if not (off := difference(answer[name], wanted)) <= TOLERANCE[backend.precision]:
            return f"its {name} is {off:.1%} off eager's"
    return ""


def difference(answer: np.ndarray, wanted: np.ndarray) -> float:
    """For two densities, the share of one that would have to move to make the other. Positions,
    which may well be near zero, are measured against the frame's half side at least."""
    return float(np.abs(answer - wanted).sum() / (2 * max(np.abs(wanted).sum(), 1)))
