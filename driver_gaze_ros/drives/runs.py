"""Runs as users number them: 47, or 1-34."""

import re

from driver_gaze_ros.errors import SettingError

MAX_RUNS = 100_000


def run_range(text: str) -> range | None:
    """The numbers that the text names, or None if it is not a number or a range of them."""
    if not (ends := re.fullmatch(r"\s*(\d{1,18})\s*(?:[-–]\s*(\d{1,18})\s*)?", text)):
        return None
    numbers = range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    if not 0 < len(numbers) <= MAX_RUNS:
        raise SettingError(
            f"'{text.strip()}' is not a range of runs. Write the lower number first, like 1-34, "
            f"and span {MAX_RUNS:,} at most."
        )
    return numbers
