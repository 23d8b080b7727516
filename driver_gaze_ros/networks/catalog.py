"""From what a user types after `model:=` to a checkpoint."""

from pathlib import Path

from driver_gaze_ros.errors import ModelError, did_you_mean
from driver_gaze_ros.paths import share_dir

SHIPPED = {
    "glance": "glance_scene.safetensors",
    "glance_scene": "glance_scene.safetensors",
}


def find_model(model: str) -> Path:
    """The checkpoint for a shipped model's name, or for a path."""
    if model in SHIPPED:
        return share_dir() / "models" / SHIPPED[model]
    path = Path(model).expanduser()
    if not path.is_file():
        raise ModelError(
            f"'{model}' is neither a model's name nor a checkpoint file. "
            f"{did_you_mean(model, SHIPPED)}"
        )
    return path.resolve()
