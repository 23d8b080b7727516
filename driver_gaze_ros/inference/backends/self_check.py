"""A dummy input, and comparing a backend's outputs for it with those of the eager backend."""

from pathlib import Path

import cv2
import numpy as np

from driver_gaze_ros.core.camera import DEFAULT_FOV_DEG, Camera, cell_angles
from driver_gaze_ros.inference.backends.backend import Backend, Outputs, Sample
from driver_gaze_ros.networks.header import Inputs

# The largest total variation distance from eager's density.
TOLERANCE = {"fp32": 0.001, "fp16": 0.05, "int8": 0.1}


def dummy_input(inputs: Inputs, seed: int = 0) -> Sample:
    """Moving noise images, with the motion and road of a vehicle in a bend."""
    random, sample = np.random.default_rng(seed), {}
    for name, (shape, dtype) in inputs.shapes().items():
        if dtype == "uint8":
            sample[name] = _noise_clip(shape, random)
        elif name == "bearings":
            camera = Camera.from_fov((1920, 1080), DEFAULT_FOV_DEG)
            sample[name] = cell_angles(camera, (shape[1], shape[0])).astype(dtype)
        else:
            sample[name] = _context_rows(name, shape[0], random.uniform(0.5, 1)).astype(dtype)
    return sample


def _noise_clip(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """(time, height, width, …) with detail at every scale, as photographs have."""
    length, height, width, *channels = shape
    size, image = (width + length, height), np.zeros(1)
    for cells in (3, 6, 12, 24, 48):
        noise = random.normal(size=(cells, cells, *channels)) / cells**0.5
        image = image + cv2.resize(noise, size).reshape(*size[::-1], *channels)
    image = (128 + 100 * image).clip(0, 255).astype(np.uint8)
    return np.stack([image[:, step : step + width] for step in range(length)])


def _context_rows(name: str, rows: int, bend: float) -> np.ndarray:
    step, known = np.arange(rows), np.ones(rows)
    columns = {
        "motion": (10 * known, 0.05 * bend * step, 0.1 * bend * known),
        "travel": (10 * known, 0.01 * bend * step),
        "road": (5 * step, 0.1 * bend * step**2),
        "junctions": (20 + 15 * step, step % 2, known),
    }
    return np.column_stack([known, *columns[name]])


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
        distance = total_variation(outputs[name], expected)
        if not distance <= TOLERANCE[backend.precision]:  # which catches NaN too
            return f"its {name} is {distance:.1%} off eager's"
    return ""


def total_variation(actual: np.ndarray, expected: np.ndarray) -> float:
    """Total variation distance for densities, and half the relative L1 error for other outputs.

    Positions may be near zero, so the error is relative to at least 1, the frame's half side.
    """
    return float(np.abs(actual - expected).sum() / (2 * max(np.abs(expected).sum(), 1)))
