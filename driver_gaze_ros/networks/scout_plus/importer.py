"""Importing the SCOUT authors' `config.yaml` and state dict. An unknown key is never ignored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.networks.scout_plus.decoder import fold_map_decoder, stack_taps
from driver_gaze_ros.networks.scout_plus.network import ScoutPlus
from driver_gaze_ros.networks.weights import MLP_NAMES, read_tensors, rename_keys

_KEY_RULES = {
    r"^backbone(_3d)?\.": "encoder.",
    r"\.layers\.(\d)\.blocks\.": r".stages.\1.",
    r"\.downsamples\.": ".merges.",
    **MLP_NAMES,
    **{rf"^multihead_attn\.{index}\.": f"fusion.{4 - index}.attention." for index in range(4)},
    **{rf"^norm\.{index}\.": f"fusion.{4 - index}.norm." for index in range(4)},
    **{rf"\.convtsp{index + 1}\.(0|conv3_1)\.": f".rounds.{index}." for index in range(4)},
    r"\.convtsp4\.conv3_2\.": ".head.conv.",
    r"\.convtsp4\.conv3_3\.": ".head.readout.",
}

_DATASETS = {
    "DReyeVE": {"clip_rate_hz": 25.0, "road_width_m": 7.0, "all_ways": True},
    "BDD-A": {"clip_rate_hz": 29.0, "road_width_m": 1.4, "all_ways": False},
}
_SCENE_AND_MAP, _MAP_ONLY, _TASK = "SCOUT_map_v1", "SCOUT_map_v2", "SCOUT_task"


def find_weights(folder: Path, config: Mapping[str, Any]) -> Path:
    """The file that `best_weights` names or, if it names none, the folder's only one."""
    named = config.get("best_weights")
    if named not in (None, "None"):  # their template's `None` is a string to YAML
        path = folder / Path(str(named)).name
        if not path.is_file():
            raise ModelError(
                f"{path} is missing. Download it, or set best_weights in config.yaml to a file "
                "that is there."
            )
        return path
    found = list(folder.glob("*.pt"))
    if len(found) != 1:
        raise ModelError(
            f"{folder} holds {len(found)} .pt files. Set best_weights in config.yaml to the one "
            "to import."
        )
    return found[0]


def import_network(config: Mapping[str, Any], path: Path) -> ScoutPlus:
    """The network that their parsed `config.yaml` describes, with every weight from `path`."""
    settings = settings_from(config)
    published = read_tensors(path)
    try:
        network = ScoutPlus(**settings)
        network.load_state_dict(_convert(published, folded=not network.config.scene))
    except (KeyError, IndexError, ValueError, RuntimeError) as error:
        detail = " ".join(str(error).split())[:300]
        raise ModelError(
            f"{path} does not fit its config.yaml ({detail}). Use the two from the same run."
        ) from error
    return network.eval()


def _convert(published: Mapping[str, Tensor], folded: bool) -> dict[str, Tensor]:
    weights = {
        key: tensor
        for key, tensor in rename_keys(published, _KEY_RULES).items()
        if not key.endswith("relative_position_index")  # a constant
    }
    if folded:
        kernels = [weights.pop(f"decoder.rounds.{index}.weight") for index in range(4)]
        weights |= {f"decoder.{key}": tensor for key, tensor in fold_map_decoder(kernels).items()}
    return {
        key: stack_taps(tensor) if key.startswith("decoder.") and tensor.ndim == 5 else tensor
        for key, tensor in weights.items()
    }


def settings_from(config: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `ScoutPlus`. Where a key is absent, the authors' default holds."""
    top = _Section(config, "")
    model_class = top.choose("model_class", [_SCENE_AND_MAP, _MAP_ONLY, _TASK])
    settings: dict[str, Any] = dict(_DATASETS[top.choose("dataset", list(_DATASETS))])
    model = top.section("model_params")
    top.finish("best_weights", "last_weights", "train_params", "test_params")

    model.require("img_size", [224, 224])
    model.require("clip_size", 16)
    model.require("num_encoder_layers", 4)
    model.require("use_task", False)  # SCOUT's labels of the driver's task do not exist live
    use_map = model.choose("use_map", [True, False], default=True)
    scene = model_class != _MAP_ONLY
    has_map = not scene or (model_class == _SCENE_AND_MAP and use_map)
    settings |= {"scene": scene, "map": has_map}
    if has_map:
        settings |= _patch(model.section("map_params"))
    if has_map and scene:
        settings |= _fusion(model.section("transformer_params"))
    training_keys = ("pretrained_backbone", "train_backbone")
    model.finish(*training_keys, "task_attributes", "map_params", "transformer_params")
    return settings


def _patch(patch: "_Section") -> dict[str, Any]:
    patch.require("img_size", [128, 128])
    for channel in ("full_traj", "coords", "dist"):
        patch.require(channel, False)
    route = patch.choose("obs_traj", [False, True], default=False)
    radius_m = patch.take("radius", 50)
    if not isinstance(radius_m, int | float) or not radius_m > 0:
        raise patch.unsupported("radius", radius_m, "a positive number")
    patch.finish()
    return {"route": route, "radius_m": float(radius_m)}


def _fusion(fusion: "_Section") -> dict[str, Any]:
    fusion.require("add_and_norm", True)
    indices, heads = fusion.take("fuse_idx"), fusion.take("num_att_heads")
    if not (_is_list_of_integers(indices) and set(indices) <= {0, 1, 2, 3}):
        raise fusion.unsupported("fuse_idx", indices, "a list of some of 0, 1, 2 and 3")
    listed = _is_list_of_integers(heads) and len(heads) > max(indices)
    if not listed or len({heads[index] for index in indices}) > 1:
        raise fusion.unsupported("num_att_heads", heads, "the same number for each fused block")
    fusion.finish()
    # They count from the deepest block.
    return {"fused_blocks": sorted({4 - i for i in indices}), "fusion_heads": heads[indices[0]]}


def _is_list_of_integers(value: Any) -> bool:
    return isinstance(value, list) and {type(item) for item in value} == {int}


class _Section:
    """One mapping in the file. It tracks which keys were read, so that `finish` can name others."""

    def __init__(self, values: Mapping[str, Any], prefix: str) -> None:
        self._unread, self._prefix = dict(values), prefix

    def take(self, key: str, default: Any = None) -> Any:
        return self._unread.pop(key, default)

    def section(self, key: str) -> "_Section":
        values = self.take(key)
        if not isinstance(values, Mapping):
            raise self.unsupported(key, values, "a section of settings")
        return _Section(values, f"{self._prefix}{key}.")

    def choose(self, key: str, choices: list[Any], default: Any = None) -> Any:
        value = self.take(key, default)
        if value not in choices:
            raise self.unsupported(key, value, " or ".join(map(str, choices)))
        return value

    def require(self, key: str, value: Any) -> None:
        self.choose(key, [value], default=value)

    def finish(self, *ignored: str) -> None:
        unknown = [f"{self._prefix}{key}" for key in self._unread if key not in ignored]
        if unknown:
            raise ModelError(
                f"config.yaml has settings that SCOUT+ does not know: {', '.join(unknown)}. "
                "If they leave the network and its inputs as they are, delete them."
            )

    def unsupported(self, key: str, value: Any, expected: str) -> ModelError:
        found = "missing" if value is None else f"{value!r}, which is not supported"
        return ModelError(f"In config.yaml, {self._prefix}{key} is {found}. It must be {expected}.")
