"""Joining glance's two experts into one checkpoint, and taking one out again, without torch."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from driver_gaze_ros.errors import ModelError
from driver_gaze_ros.networks.header import Header, read_header
from driver_gaze_ros.outputs import staged
from driver_gaze_ros.paths import cache_dir

# How the shipped experts are weighed; models/glance.md gives the reasons.
ALPHA = 0.5
SHARPNESS = 1.5


def join_glance(scene: Path, context: Path) -> Path:
    """The experts ship apart because their terms differ."""
    files = {"scene": scene, "context": context}
    headers = {part: read_header(path) for part, path in files.items()}
    header = Header(
        "glance",
        {part: header.settings for part, header in headers.items()},
        replace(headers["context"].inputs, frame_size=headers["scene"].inputs.frame_size),
        headers["context"].notes | {"scene": headers["scene"].notes},
    )
    weights = {f"{part}.{k}": v for part, path in files.items() for k, v in load_file(path).items()}
    blend = {"blend.alpha": ALPHA, "blend.sharpness": SHARPNESS}
    return _cached(
        "glance", header, weights | {k: np.array(v, np.float32) for k, v in blend.items()}
    )


def without_frames(checkpoint: Path) -> Path:
    """The checkpoint to run on a drive that has no video."""
    header = read_header(checkpoint)
    if not header.inputs.needs_frames:
        return checkpoint
    if header.architecture != "glance":
        raise ModelError(
            f"{header.architecture} needs camera frames, and the drive has none. "
            "Use a bag with video, or glance, mean_prior or a map-only model."
        )
    inputs = replace(header.inputs, frame_size=None)
    weights = {
        key.removeprefix("context."): value
        for key, value in load_file(checkpoint).items()
        if key.startswith("context.")
    }
    context = Header("glance_context", header.settings["context"], inputs, header.notes)
    return _cached("glance_context", context, weights)


def _cached(name: str, header: Header, weights: Mapping[str, np.ndarray]) -> Path:
    return keep_checkpoint(name, save(dict(weights), header.to_metadata()))


def keep_checkpoint(name: str, data: bytes) -> Path:
    """A checkpoint that was made from others, as a file in the cache."""
    path = (
        cache_dir() / "checkpoints" / hashlib.sha256(data).hexdigest()[:24] / f"{name}.safetensors"
    )
    if not path.exists():
        with staged(path, force=True) as draft:
            draft.write_bytes(data)
    return path
