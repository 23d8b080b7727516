"""The weights that a run starts from."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from torch import Tensor

from driver_gaze_ros.core.errors import ModelError, SettingError, did_you_mean
from driver_gaze_ros.networks.base import Network
from driver_gaze_ros.networks.weights import read_tensors
from driver_gaze_ros.training.recipe import Model


def start(network: Network, model: Model, batches: Iterable[Mapping[str, Tensor]]) -> None:
    """Published weights, then the samples' statistics, then the parts of earlier runs."""
    earlier = {part: read_tensors(path.expanduser()) for part, path in model.start_from.items()}
    if model.pretrained:
        try:
            network.load_pretrained()
        except OSError as error:
            raise ModelError(
                "The pretrained weights could not be downloaded. Connect to the internet once, "
                "or start from random weights with model.pretrained=false."
            ) from error
    if model.backbone:
        network.load_backbone(read_tensors(model.backbone.expanduser()))
    network.calibrate(batches)
    for part, weights in earlier.items():
        _load_part(network, part, weights, model.start_from[part])


def _load_part(network: Network, part: str, weights: dict[str, Tensor], path: Path) -> None:
    """From the checkpoint's part of that name or, if it has none, from the whole of it."""
    parts = dict(network.named_children())
    if part not in parts:
        raise SettingError(f"model.start_from: no part '{part}'. {did_you_mean(part, parts)}")
    prefix = f"{part}."
    its_own = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
    try:
        parts[part].load_state_dict(its_own or weights)
    except RuntimeError as error:
        raise SettingError(
            f"model.start_from: {path} holds no '{part}' of this shape. Use the model.settings "
            "that it was trained with."
        ) from error
