"""The one description of the graph, which `ros2 launch` and `driver-gaze launch` both start."""

import json
import re
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from driver_gaze_ros.bringup.params_file import Values, read_params_file
from driver_gaze_ros.core.errors import MapError, SettingError, did_you_mean
from driver_gaze_ros.core.files import SAFE_IMPORTS, share_dir
from driver_gaze_ros.messages import topics
from driver_gaze_ros.networks.catalog import find_model
from driver_gaze_ros.networks.header import read_header
from driver_gaze_ros.nodes.environment import EXIT_MISCONFIGURED, tuning
from driver_gaze_ros.nodes.settings import NODE_SETTINGS, GazeSettings, PlayerSettings, validated

RESTART_DELAY_S = 1.0

# An argument left empty takes its value from the params_file, or else the default named here.
ARGUMENTS = {
    "model": "A model's name or a checkpoint's path (glance).",
    "map": "A built map, .osm, .osm.pbf or .graphml (none: motion only).",
    "image_topic": "Image, or CompressedImage if it ends in /compressed (camera/image_raw).",
    "fix_topic": "NavSatFix (gps/fix).",
    "velocity_topic": "TwistStamped or TwistWithCovarianceStamped, east-north-up (gps/vel).",
    "gaze_topic": "PointStamped: measured gaze, which starts the monitor (none; a bag's own).",
    "device": "auto, cpu, cuda or cuda:N (auto).",
    "backend": "auto, onnx, onnx_int8, cuda, tensorrt or eager (auto).",
    "params_file": "A ROS 2 parameter file, such as config/params.yaml (none).",
    "namespace": "Goes before every node's name and every relative topic (none).",
    "use_sim_time": "Follow /clock, which a replay then publishes (false).",
    "rviz": "Open RViz with our layout (false).",
}
REPLAY_ARGUMENTS = {
    "bag": "The bag to replay. The topic arguments then choose among its topics.",
    "rate": "Playing speed (1.0).",
    "loop": "Start again at the end (false).",
}
_PARAMETER_OF = {
    **dict.fromkeys(("model", "device", "backend"), "gaze_node"),
    "map": "map_node",
    **dict.fromkeys(REPLAY_ARGUMENTS, "player_node"),
}
_ROS_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


class Next(Enum):
    RESTART = auto()
    STOP_GRAPH = auto()
    CARRY_ON = auto()


@dataclass(frozen=True)
class Process:
    name: str
    command: list[str]
    ros_arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    when_it_ends: Next = Next.RESTART

    def after(self, exit_code: int) -> Next:
        return Next.STOP_GRAPH if exit_code == EXIT_MISCONFIGURED else self.when_it_ends


def describe(arguments: Mapping[str, str]) -> list[Process]:
    """The processes for these launch arguments. What can be checked is, before any starts."""
    given = _checked(arguments)
    values = _parameters(given)
    _match_patches_to_model(values)
    if (map_path := values["map_node"].get("map")) and not Path(map_path).expanduser().is_file():
        raise MapError(
            f"There is no map at {map_path}. Get one with `driver-gaze map fetch`, "
            "or leave out map:= to run without."
        )
    remaps = {
        topics.NAMES[r]: given[f"{r}_topic"] for r in topics.CHOOSABLE if f"{r}_topic" in given
    }
    if "bag" in given:
        remaps = _prepare_replay(given, values)
    else:
        del values["player_node"]
        if "gaze_topic" not in given:
            del values["monitor_node"]
    if namespace := given.get("namespace", "").strip("/"):
        remaps["__ns"] = f"/{namespace}"
    shared = [part for old, new in remaps.items() for part in ("-r", f"{old}:={new}")]
    processes = [_node(name, parameters, shared) for name, parameters in values.items()]
    if _flag(given, "rviz"):
        processes.append(
            _rviz(shared + _assignments({"use_sim_time": _flag(given, "use_sim_time")}))
        )
    return processes


def _checked(arguments: Mapping[str, str]) -> dict[str, str]:
    known = ARGUMENTS | REPLAY_ARGUMENTS
    given = {name: value for name, value in arguments.items() if value}
    for name, value in given.items():
        if name not in known:
            raise SettingError(f"There is no launch argument '{name}'. {did_you_mean(name, known)}")
        if name in REPLAY_ARGUMENTS and "bag" not in given:
            raise SettingError(f"{name}:= is for a replay. Name the bag with bag:=.")
        is_name = name.endswith("_topic") or (name == "namespace" and value != "/")
        if is_name and not _ROS_NAME.fullmatch(value):
            raise SettingError(f"{name}:={value} is not a ROS name. Use letters, digits, _ and /.")
    return given


def _flag(given: Mapping[str, str], name: str) -> bool:
    value = given.get(name, "false").lower()
    if value not in ("true", "false", "1", "0"):
        raise SettingError(f"{name}:= takes true or false, not '{given[name]}'.")
    return value in ("true", "1")


def _parameters(given: Mapping[str, str]) -> dict[str, Values]:
    values: dict[str, Values] = {node: {} for node in NODE_SETTINGS}
    if "params_file" in given:
        values = read_params_file(Path(given["params_file"]).expanduser())
    for name, node in _PARAMETER_OF.items():
        if name in given:
            values[node][name] = _flag(given, name) if name == "loop" else given[name]
    with suppress(KeyError, ValueError):  # what is not a number is named below
        values["player_node"]["rate"] = float(given["rate"])
    for node, parameters in values.items():
        sim_time = parameters.pop("use_sim_time", False)
        validated(NODE_SETTINGS[node], parameters)
        parameters["use_sim_time"] = (
            _flag(given, "use_sim_time") if "use_sim_time" in given else sim_time
        )
    return values


def _match_patches_to_model(values: dict[str, Values]) -> None:
    checkpoint = find_model(values["gaze_node"].get("model", GazeSettings.model))
    if style := read_header(checkpoint).inputs.patch:
        values["map_node"] |= {f"patch_{name}": value for name, value in asdict(style).items()}


def _prepare_replay(given: Mapping[str, str], values: dict[str, Values]) -> dict[str, str]:
    """Set the player up, and give the remapping under which the nodes hear it."""
    from driver_gaze_ros.drives.bag_reader import Bag  # slow to import, and only replays need it

    player = values["player_node"]
    player |= {name: value for name, value in given.items() if name.endswith("_topic")}
    player.pop("use_sim_time")
    bag = Bag(Path(given["bag"]).expanduser(), PlayerSettings(**player).chosen_topics)
    if "fix" not in bag.topics:
        bag.require("image")
    if "gaze" not in bag.topics:
        del values["monitor_node"]
    listeners = {"image": "gaze_node", "fix": "map_node", "gaze": "monitor_node"}
    player["wait_for"] = ",".join(node for role, node in listeners.items() if role in bag.topics)
    player["clock"] = any(parameters.get("use_sim_time") for parameters in values.values())
    return {topics.NAMES["image"]: topics.usual_name("image", bag.types.get("image", ""))}


def _node(name: str, parameters: Values, shared: list[str]) -> Process:
    command = [sys.executable, "-m", f"driver_gaze_ros.nodes.{name}"]
    ending = Next.STOP_GRAPH if name == "player_node" else Next.RESTART
    return Process(
        name, command, shared + _assignments(parameters), tuning() | SAFE_IMPORTS, ending
    )


def _assignments(parameters: Mapping[str, Any]) -> list[str]:
    # As JSON, which is YAML too, a path such as "01" or "a: b" stays a string.
    rules = (
        f"{name}:={json.dumps(value, ensure_ascii=False)}" for name, value in parameters.items()
    )
    return [part for rule in rules for part in ("-p", rule)]


def _rviz(ros_arguments: list[str]) -> Process:
    if not (rviz := shutil.which("rviz2")):
        raise SettingError("rviz:=true needs rviz2. Install ros-$ROS_DISTRO-rviz2 and source ROS.")
    layout = str(share_dir() / "config" / "driver_gaze.rviz")
    return Process("rviz2", [rviz, "-d", layout], ros_arguments, tuning(), Next.CARRY_ON)
