"""Naming a map for many bags at once."""

from pathlib import Path

from driver_gaze_ros.errors import MapError


def map_for(bag: Path, pattern: Path, option: str) -> Path:
    """`{bag}` in the `pattern`, which the user gave as `option`, stands for each bag's path."""
    if not (path := Path(str(pattern).replace("{bag}", str(bag)))).is_file():
        raise MapError(f"There is no map at {path}. Check {option}.")
    return path
