"""A bag's folder: which files it has, in which order, and what its metadata.yaml says."""

import re
from pathlib import Path
from typing import Any

import yaml

from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.drives.drive import BAG_FILE, bag_files

# ROS 2 numbers the parts of a split recording. ROS 1 may date each of them too.
_NUMBERED = re.compile(r"(?P<recording>.*?)(?:_?\d{4}(?:-\d\d){5})?_(?P<number>\d+)")


def read_metadata(folder: Path) -> dict[str, Any]:
    """Empty if the file is missing or unusable: a recorder writes it last."""
    try:
        # This loader leaves every value as text, where others read a bare `no` as False.
        document = yaml.load((folder / "metadata.yaml").read_bytes(), yaml.BaseLoader)
        return dict(document["rosbag2_bagfile_information"])
    except (FileNotFoundError, yaml.YAMLError, LookupError, TypeError, ValueError):
        return {}


def find_parts(folder: Path, metadata: dict[str, Any]) -> tuple[list[Path], list[str]]:
    """The files in order of recording, and the names of any that are missing."""
    # A file comes before its compressed twin, which the recorder had not finished, and so wins.
    present = {_key(file.name): file for file in sorted(bag_files(folder), reverse=True)}
    names = [Path(str(name)).name for name in metadata.get("relative_file_paths") or ()]
    # A list that was cut short, or whose files were renamed, is no guide.
    listed = {_key(name): name for name in names}
    if listed.keys() & present.keys() and all(listed) and "message_count" in metadata:
        missing = [name for key, name in listed.items() if key not in present]
        return [present[key] for key in listed if key in present], missing
    if len(present) < 2:
        return list(present.values()), []

    matches = [(_NUMBERED.fullmatch(key.rpartition(".")[0]), key) for key in present]
    by_number = {int(match["number"]): present[key] for match, key in matches if match}
    recordings = {match["recording"] for match, _ in matches if match}
    if len(by_number) < len(present) or len(recordings) > 1:
        first, second, *_ = sorted(file.name for file in present.values())
        raise InputError(
            f"{folder} holds several recordings, such as {first} and {second}. Name one file, "
            "or give the parts of a split recording a folder of their own."
        )
    numbers = sorted(by_number)
    gaps = [f"the part after {by_number[n].name}" for n in numbers[:-1] if n + 1 not in by_number]
    return [by_number[number] for number in numbers], gaps


def _key(name: str) -> str:
    """The same whether or not the file is compressed or still active."""
    match = BAG_FILE.fullmatch(name)
    return name[: match.end("format")] if match else ""
