"""The text files of DR(eye)VE and of SCOUT's annotations.

DR(eye)VE's files count frames from 1, and so does this module. SCOUT extracts the video to images
that count from 0, and its `frame_gar` and salmaps refer to those.
"""

import csv
import math
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from driver_gaze_ros.core.context import Fix, Floats, Velocity
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.gaze import Gaze, GazeCode
from driver_gaze_ros.drives.drive import UNDATED_START_S

T = TypeVar("T")

RATE_HZ = 25.0
FRAME_SIZE = 1920, 1080
SCOUT_FIRST_FRAME = 1  # the frame that SCOUT numbers 0
FASTEST_KMH = 250
# A value this far from most of its neighbours has a misread digit, as in 63, 83, 63.
SPEED_JUMP_KMH = 10
COURSE_JUMP_DEG = 30
_CONDITIONS = ("light", "weather", "landscape", "driver")
_GAZE_COLUMNS = ("frame_gar", "X_gar", "Y_gar", "event_type", "loc")


def stamp_of(frame: float) -> float:
    return UNDATED_START_S + (frame - 1) / RATE_HZ


class VehicleLog:
    """A run's `speed_course_coord.txt`, with impossible speeds and courses made NaN."""

    def __init__(self, path: Path) -> None:
        rows = np.array(_parse(path, _vehicle_row, "frame, speed, course, latitude, longitude"))
        if not np.array_equal(rows[:, 0], np.arange(len(rows)) + 1):
            raise InputError(f"{path} must have one line for each frame, in order, from frame 1.")
        self.frame_count = len(rows)
        self.fixes = [
            Fix(stamp_of(frame), lat, lon)
            for frame, _, _, lat, lon in rows.tolist()
            if math.isfinite(lat + lon)
        ]
        self.speeds_kmh = _plausible(rows[:, 1], FASTEST_KMH, SPEED_JUMP_KMH, period=1000)
        self.courses_deg = _plausible(rows[:, 2], 360, COURSE_JUMP_DEG, period=360)

    def velocities(self) -> list[Velocity]:
        """Each lies on a line between two 1 Hz samples, so it sees up to a second ahead."""
        speeds_mps, courses_rad = self.speeds_kmh / 3.6, np.radians(self.courses_deg)
        pairs = zip(speeds_mps * np.sin(courses_rad), speeds_mps * np.cos(courses_rad), strict=True)
        return [
            Velocity(stamp_of(frame), float(east), float(north))
            for frame, (east, north) in enumerate(pairs, start=1)
            if math.isfinite(east)
        ]


def read_gaze(path: Path) -> list[Gaze]:
    """Every sample, in pixels of `FRAME_SIZE`. Those of one frame are spread evenly about it."""
    columns: list[int] = []

    def parse(cells: list[str]) -> tuple[int, float, float, GazeCode] | None:
        if not columns:
            columns.extend(cells.index(name) for name in _GAZE_COLUMNS)
            return None
        frame, x, y, event, place = (cells[column] for column in columns)
        number = int(frame) + SCOUT_FIRST_FRAME
        # The coordinates are MATLAB's, which count pixels from 1.
        return number, float(x or "nan") - 1, float(y or "nan") - 1, _code(event, place)

    rows = _parse(path, parse, f"a header and values for {', '.join(_GAZE_COLUMNS)}", delimiter=" ")
    gaze = []
    for frame, group in groupby(sorted(rows, key=itemgetter(0)), key=itemgetter(0)):
        samples = list(group)
        for place, (_, u, v, code) in enumerate(samples):
            gaze.append(Gaze(stamp_of(frame - 0.5 + (place + 0.5) / len(samples)), u, v, code))
    return gaze


def read_conditions(path: Path) -> dict[int, dict[str, str]]:
    """Each run's row of `dr(eye)ve_design.txt`."""

    def parse(cells: list[str]) -> tuple[int, dict[str, str]]:
        return int(cells[0]), dict(zip(_CONDITIONS, map(str.lower, cells[1:5]), strict=True))

    return dict(_parse(path, parse, "run, light, weather, landscape, driver"))


def read_subsequences(path: Path) -> list[tuple[int, range, str]]:
    """The run, frames and label of each line of `subsequences.txt`."""

    def parse(cells: list[str]) -> tuple[int, range, str]:
        return int(cells[0]), range(int(cells[1]), int(cells[2]) + 1), cells[3].lower()

    return _parse(path, parse, "run, first frame, last frame, label")


def _parse(
    path: Path, parse: Callable[[list[str]], T | None], expected: str, delimiter: str = "\t"
) -> list[T]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            (cells,) = csv.reader([line], delimiter=delimiter)
            if line.strip() and (row := parse([cell.strip() for cell in cells])) is not None:
                rows.append(row)
        except (ValueError, IndexError, csv.Error):
            separators = "tabs" if delimiter == "\t" else "spaces"
            raise InputError(
                f"Line {number} of {path} is {line[:80]!r}. Expected {expected}, separated by "
                f"{separators}: use the file as it was downloaded."
            ) from None
    if not rows:
        raise InputError(f"{path} holds no rows. Download it again.")
    return rows


def _vehicle_row(cells: list[str]) -> list[float]:
    # Editors strip the tabs that end a line without a position.
    frame, speed, course, lat, lon = (float(cell or "nan") for cell in [*cells, "", ""][:5])
    if abs(lat) > 90 or abs(lon) > 180:
        raise ValueError
    return [frame, speed, course, lat, lon]


def _plausible(values: Floats, most: float, jump: float, period: float) -> Floats:
    """NaN where a value is out of range, or stands out from the two seconds around it."""
    values = np.where((values >= 0) & (values <= most), values, np.nan)
    reach = int(RATE_HZ)
    around = sliding_window_view(np.pad(values, reach, constant_values=np.nan), 2 * reach + 1)
    gaps = (around - values[:, None] + period / 2) % period - period / 2
    # In a steady change, half of the neighbours lie on each side, so neither has a majority.
    one_sided = np.maximum((gaps > jump).sum(1), (gaps < -jump).sum(1))
    return np.where(one_sided > np.isfinite(around).sum(1) / 2, np.nan, values)


def _code(event: str, place: str) -> GazeCode:
    event, place = event.lower(), place.lower()
    if event in ("blink", "saccade"):
        return GazeCode.BLINK_OR_SACCADE
    if event == "fixation" and place in ("scene", "out-of-frame"):
        return GazeCode.SCENE
    if event == "fixation" and place.startswith("in-vehicle"):
        return GazeCode.MIRROR if place.endswith("mirror") else GazeCode.CABIN
    return GazeCode.LOST
