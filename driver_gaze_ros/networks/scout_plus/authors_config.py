"""From the SCOUT authors' `config.yaml` to our settings. No key is passed over unread."""

from collections.abc import Mapping
from typing import Any

from driver_gaze_ros.core.errors import ModelError

_DATASETS = {
    "DReyeVE": {"clip_rate_hz": 25.0, "road_width_m": 7.0, "all_ways": True},
    "BDD-A": {"clip_rate_hz": 29.0, "road_width_m": 1.4, "all_ways": False},
}
_SCENE_AND_MAP, _MAP_ONLY, _TASK = "SCOUT_map_v1", "SCOUT_map_v2", "SCOUT_task"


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
    model.require("use_task", False)  # SCOUT's labels of the driver's task cannot be had live
    use_map = model.choose("use_map", [True, False], default=True)
    scene = model_class != _MAP_ONLY
    has_map = not scene or (model_class == _SCENE_AND_MAP and use_map)
    settings |= {"scene": scene, "map": has_map}
    if has_map:
        settings |= _patch(model.section("map_params"))
    if has_map and scene:
        settings |= _fusion(model.section("transformer_params"))
    of_training = ("pretrained_backbone", "train_backbone")
    model.finish(*of_training, "task_attributes", "map_params", "transformer_params")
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
    """One mapping of the file, which gives each key up once, so that the rest can be named."""

    def __init__(self, values: Mapping[str, Any], prefix: str) -> None:
        self._unread, self._prefix = dict(values), prefix

    def take(self, key: str, default: Any = None) -> Any:
        return self._unread.pop(key, default)

    def section(self, key: str) -> "_Section":
        if not isinstance(values := self.take(key), Mapping):
            raise self.unsupported(key, values, "a section of settings")
        return _Section(values, f"{self._prefix}{key}.")

    def choose(self, key: str, choices: list[Any], default: Any = None) -> Any:
        if (value := self.take(key, default)) not in choices:
            raise self.unsupported(key, value, " or ".join(map(str, choices)))
        return value

    def require(self, key: str, value: Any) -> None:
        self.choose(key, [value], default=value)

    def finish(self, *without_effect: str) -> None:
        if unknown := [f"{self._prefix}{key}" for key in self._unread if key not in without_effect]:
            raise ModelError(
                f"config.yaml has settings that SCOUT+ does not know: {', '.join(unknown)}. "
                "If they leave the network and its inputs as they are, delete them."
            )

    def unsupported(self, key: str, value: Any, wanted: str) -> ModelError:
        found = "missing" if value is None else f"{value}, which is not supported"
        return ModelError(f"In config.yaml, {self._prefix}{key} is {found}. It must be {wanted}.")
