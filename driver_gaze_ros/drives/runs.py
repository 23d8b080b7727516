"""Naming many runs at once: ranges such as 1-34, and a map for each bag."""

import re
from pathlib import Path

from driver_gaze_ros.core.errors import MapError, SettingError

MAX_RUNS = 100_000


def run_range(text: str) -> range | None:
    """The numbers that the text names, or None if it is not a number or a range of them."""
    ends = re.fullmatch(r"\s*(\d{1,18})\s*(?:[-–]\s*(\d{1,18})\s*)?", text)
    if not ends:
        return None
    numbers = range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    if not 0 < len(numbers) <= MAX_RUNS:
        raise SettingError(
            f"'{text.strip()}' is not a range of runs. Write the lower number first, like 1-34, "
            f"and span {MAX_RUNS:,} at most."
        )
    return numbers


def map_for(bag: Path, pattern: Path, option: str) -> Path:
    """`{bag}` in the `pattern`, which the user gave as `option`, stands for each bag's path."""
    path = Path(str(pattern).replace("{bag}", str(bag)))
    if not path.is_file():
        raise MapError(f"There is no map at {path}. Check {option}.")
    return path
