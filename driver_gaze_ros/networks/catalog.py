"""From what a user types after `model:=` to a checkpoint."""

from pathlib import Path

from driver_gaze_ros.errors import ModelError, did_you_mean
from driver_gaze_ros.networks.parts import join_glance
from driver_gaze_ros.paths import share_dir

SHIPPED = ("glance", "glance_scene", "mean_prior")
# These ship without weights, and run by name once their checkpoint is in models/.
WITHOUT_WEIGHTS = {
    "multi_branch_ra": "Train it with `driver-gaze train`, as models/multi_branch_ra.md shows.",
    "scout_plus": "Convert its authors' download with `driver-gaze import-scout FOLDER -o FILE`, "
    "or train it with `driver-gaze train config/scout_plus.yaml`.",
}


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
