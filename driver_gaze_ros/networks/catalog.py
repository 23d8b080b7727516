"""From a model's name to its checkpoint, joining glance's two experts without torch."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from driver_gaze_ros.core.errors import ModelError, did_you_mean
from driver_gaze_ros.core.files import share_dir
from driver_gaze_ros.networks.header import Header, cache_checkpoint, read_header

SHIPPED = ("glance", "glance_scene", "mean_prior")
# These ship without weights, and run by name once their checkpoint is in models/.
WITHOUT_WEIGHTS = {
    "multi_branch_ra": "Train it with `driver-gaze train`, as models/multi_branch_ra.md shows.",
    "scout_plus": "Convert its authors' download with `driver-gaze import-scout FOLDER -o FILE`, "
    "or train it with `driver-gaze train config/scout_plus.yaml`.",
}


# How the shipped experts are weighed; models/glance.md gives the reasons.
ALPHA = 0.5
SHARPNESS = 1.5


def find_model(model: str) -> Path:
    """The checkpoint for a model's name, or for a path."""
    if model == "glance":
        return join_glance(_installed("glance_scene"), _installed("glance_context"))
    if model in SHIPPED:
        return _installed(model)
    if model in WITHOUT_WEIGHTS:
        if not _installed(model).is_file():
            raise ModelError(
                f"{model} has no weights installed. {WITHOUT_WEIGHTS[model]} Then name the "
                f"checkpoint as the model, or copy it to {_installed(model)}."
            )
        return _installed(model)
    path = Path(model).expanduser()
    if not path.is_file():
        raise ModelError(
            f"'{model}' is neither a model's name nor a checkpoint file. "
            f"{did_you_mean(model, (*SHIPPED, *WITHOUT_WEIGHTS))}"
        )
    return path.resolve()


def _installed(name: str) -> Path:
    return share_dir() / "models" / f"{name}.safetensors"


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
    return cache_checkpoint(name, save(dict(weights), header.to_metadata()))
