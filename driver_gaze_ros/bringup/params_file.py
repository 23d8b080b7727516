"""Reading a ROS 2 parameter file, so that a mistake in it is named before anything starts."""

from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from driver_gaze_ros.core.errors import SettingError
from driver_gaze_ros.nodes.settings import NODE_SETTINGS

Values = dict[str, Any]


def read_params_file(path: Path) -> dict[str, Values]:
    """The values for each of our nodes. The file may hold other nodes' parameters too."""
    try:
        document = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise SettingError(f"The params_file {path} cannot be read: {error}") from error
    values: dict[str, Values] = {node: {} for node in NODE_SETTINGS}
    sections = _sections(path, "", document or {})
    # A node's own section wins over a wildcard's.
    for pattern, section in sorted(sections, key=lambda named: "*" not in named[0]):
        nodes = [node for node in NODE_SETTINGS if fnmatchcase(node, pattern)]
        if not nodes:
            _refuse_near_miss(path, pattern, list(NODE_SETTINGS))
        for name, value in section.items():
            takers = [n for n in nodes if "*" not in pattern or name in _parameters(n)]
            if nodes and not takers:
                _refuse_near_miss(path, name, [p for node in nodes for p in _parameters(node)])
            for node in takers:
                values[node][name] = value
    return values


def _parameters(node: str) -> list[str]:
    return [*NODE_SETTINGS[node].__annotations__, "use_sim_time"]


def _sections(path: Path, name: str, tree: Any) -> list[tuple[str, Values]]:
    """Each `ros__parameters` block, with the last part of the node's name above it."""
    if not isinstance(tree, dict):
        raise SettingError(
            f"In {path}, '{name}' must stand under a node's name and then 'ros__parameters'. "
            "See config/params.yaml."
        )
    if "ros__parameters" in tree:
        if not isinstance(section := tree["ros__parameters"] or {}, dict):
            raise SettingError(
                f"In {path}, write {name}'s parameters as 'name: value', one a line."
            )
        return [(name.rpartition("/")[2], section)]
    return [found for key, branch in tree.items() for found in _sections(path, str(key), branch)]


def _refuse_near_miss(path: Path, word: str, ours: list[str]) -> None:
    if nearest := get_close_matches(str(word), ours, n=1, cutoff=0.85):
        raise SettingError(f"{path} names '{word}'. Did you mean '{nearest[0]}'?")
