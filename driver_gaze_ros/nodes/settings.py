"""Each node's parameters, with their descriptions and limits. Importing this needs no ROS."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from driver_gaze_ros.core.camera import DEFAULT_FOV_DEG, CameraConfig
from driver_gaze_ros.core.context import PatchStyle
from driver_gaze_ros.core.errors import SettingError, did_you_mean
from driver_gaze_ros.inference.drawing import OVERLAY_WIDTH_PX, SALIENCY_WIDTH_PX
from driver_gaze_ros.inference.points import MAX_POINTS, MIN_WEIGHT
from driver_gaze_ros.messages.topics import CHOOSABLE
from driver_gaze_ros.monitor.monitor import THRESHOLD

Settings = TypeVar("Settings")
_STYLE = PatchStyle()


def _parameter(default: Any, description: str, limits: tuple[float, float] | None = None) -> Any:
    return field(default=default, metadata={"description": description, "limits": limits})


@dataclass(frozen=True)
class MapSettings:
    map: str = _parameter("", "A built map, .osm, .osm.pbf or .graphml. Empty: motion only.")
    rate_hz: float = _parameter(25.0, "How often to publish between fixes.", (1, 100))
    patch_radius_m: float = _parameter(
        _STYLE.radius_m, "From the vehicle to a patch's edge.", (10, 1000)
    )
    patch_size_px: int = _parameter(_STYLE.size_px, "The side of a patch.", (16, 1024))
    patch_road_width_m: float = _parameter(
        _STYLE.road_width_m, "How wide roads are drawn.", (0.1, 50)
    )
    patch_all_ways: bool = _parameter(_STYLE.all_ways, "Draw footpaths and tracks too.")
    patch_crop_before_turning: bool = _parameter(
        _STYLE.crop_before_turning, "Crop a north-up square first, which leaves black corners."
    )
    patch_route_dots: int = _parameter(_STYLE.route_dots, "Positions in the route patch.", (1, 256))
    patch_route_rate_hz: float = _parameter(_STYLE.route_rate_hz, "Their rate.", (1, 120))
    patch_route_dot_m: float = _parameter(_STYLE.route_dot_m, "Their diameter.", (0.1, 50))

    @property
    def patch_style(self) -> PatchStyle:
        return PatchStyle(**{f.name: getattr(self, f"patch_{f.name}") for f in fields(PatchStyle)})


@dataclass(frozen=True)
class GazeSettings:
    model: str = _parameter("glance", "A model's name, or a checkpoint's path.")
    segmenter: str = _parameter(
        "", "Multi-branch's, as a Hugging Face id or folder. Empty: the checkpoint's."
    )
    device: str = _parameter("auto", "auto, cpu, cuda or cuda:N.")
    backend: str = _parameter("auto", "auto, onnx, onnx_int8, cuda, tensorrt or eager.")
    threads: int = _parameter(0, "CPU threads for the model. 0: as suits it.", (0, 256))
    fov_deg: float = _parameter(
        DEFAULT_FOV_DEG, "Horizontal field of view, used when there is no CameraInfo.", (10, 170)
    )
    straight_ahead_u: float = _parameter(
        -1.0,
        "Where a straight road vanishes, as a share of the width. Negative: learn it.",
        (-1, 1),
    )
    straight_ahead_v: float = _parameter(-1.0, "The same, as a share of the height.", (-1, 1))
    traffic_side: str = _parameter("right", "The side that traffic keeps to: right or left.")
    latency_budget_ms: float = _parameter(
        60.0, "Warn when the 95th percentile is above.", (1, 60_000)
    )
    autostart: bool = _parameter(True, "Configure and activate without a lifecycle manager.")

    def __post_init__(self) -> None:
        if self.traffic_side not in ("right", "left"):
            raise SettingError(f"'traffic_side' must be right or left, not '{self.traffic_side}'.")
        if (self.straight_ahead_u < 0) != (self.straight_ahead_v < 0):
            raise SettingError("Set both 'straight_ahead_u' and 'straight_ahead_v', or neither.")

    @property
    def rig(self) -> CameraConfig:
        ahead = self.straight_ahead_u, self.straight_ahead_v
        return CameraConfig(
            self.fov_deg, ahead if min(ahead) >= 0 else None, self.traffic_side == "left"
        )


@dataclass(frozen=True)
class AttentionSettings:
    max_points: int = _parameter(MAX_POINTS, "The most attention points for a frame.", (1, 100))
    min_weight: float = _parameter(MIN_WEIGHT, "The least share of attention for a point.", (0, 1))
    saliency_width_px: int = _parameter(SALIENCY_WIDTH_PX, "The widest saliency image.", (16, 8192))
    overlay_width_px: int = _parameter(OVERLAY_WIDTH_PX, "The widest overlay.", (16, 8192))
    overlay_wait_s: float = _parameter(
        3.0, "How long a frame waits for its density, to be drawn on.", (0.1, 120)
    )
    ray_length_m: float = _parameter(30.0, "How long markers draw a ray.", (0.1, 1000))


@dataclass(frozen=True)
class MonitorSettings:
    threshold: float = _parameter(
        THRESHOLD, "Attentiveness below which the driver is looking away.", (0.01, 0.6)
    )


@dataclass(frozen=True)
class PlayerSettings:
    bag: str = _parameter("", "The bag to play.")
    rate: float = _parameter(1.0, "Playing speed.", (0.01, 100))
    loop: bool = _parameter(False, "Start again at the end.")
    clock: bool = _parameter(False, "Publish the bag's time on /clock.")
    wait_for: str = _parameter("", "Names of nodes, between commas, that must subscribe first.")
    image_topic: str = _parameter("", "The bag's camera topic, if it has several.")
    fix_topic: str = _parameter("", "The bag's NavSatFix topic, if it has several.")
    velocity_topic: str = _parameter("", "The bag's velocity topic, if it has several.")
    gaze_topic: str = _parameter("", "The bag's measured gaze topic, if it has several.")

    @property
    def chosen_topics(self) -> dict[str, str]:
        return {role: getattr(self, f"{role}_topic") for role in CHOOSABLE}


NODE_SETTINGS: dict[str, type] = {
    "map_node": MapSettings,
    "gaze_node": GazeSettings,
    "attention_node": AttentionSettings,
    "monitor_node": MonitorSettings,
    "player_node": PlayerSettings,
}


def validated(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """`values` as settings, or an error that names the first wrong one."""
    known = {f.name: f for f in fields(kind)}  # type: ignore[arg-type]
    checked = {}
    for name, value in values.items():
        if name not in known:
            raise SettingError(f"There is no parameter '{name}'. {did_you_mean(name, known)}")
        wanted = type(known[name].default)
        checked[name] = float(value) if wanted is float and type(value) is int else value
        if type(checked[name]) is not wanted:
            raise SettingError(f"'{name}' must be of type {wanted.__name__}, not {value!r}.")
        if (limits := known[name].metadata["limits"]) and not limits[0] <= value <= limits[1]:
            raise SettingError(f"'{name}' must be from {limits[0]} to {limits[1]}, not {value}.")
    return kind(**checked)
