"""Actions and crossings from SCOUT's `vehicle_data` sheets.

Their positions and speeds were smoothed with hindsight, so only labels are taken from them.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.drives.drive import Labels

ACCELERATING_MPS2 = 0.4
STOPPED_KMH = 1.0
CLIP_FRAMES = 16  # a sample is left out while its clip holds a U-turn or reversing
APPROACH_FRAMES = 30  # of a crossing whose first frame is not given
_COLUMNS = ("frame", "speed", "acc", "lat action", "context")
_CROSSINGS = {"enter_roundabout": "roundabout", "exit_roundabout": "roundabout", "merge": "highway"}


def read_labels(path: Path, kmh_per_unit: float = 1.0) -> dict[int, dict[str, str]]:
    """The labels of each frame, by the sheet's own frame numbers."""
    try:
        book = CalamineWorkbook.from_path(path)
        header, *rows = book.get_sheet_by_index(0).to_python()
        header = [str(cell).strip().lower() for cell in header]
        if missing := [name for name in _COLUMNS if name not in header]:
            raise ValueError(f"it has no column '{missing[0]}'")
        if not any(map(any, rows)):
            raise ValueError("it has no rows")
        columns = [header.index(name) for name in _COLUMNS]
        return _label_frames(
            [[str(row[i]) for i in columns] for row in rows if any(row)], kmh_per_unit
        )
    except (CalamineError, OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Use SCOUT's file as it comes.") from None


def changes(labels: Iterable[Labels]) -> Iterator[Labels]:
    """Only those that differ from the ones before."""
    last: dict[str, str] = {}
    for item in labels:
        if item.values != last:
            yield item
        last = item.values


def _label_frames(rows: list[list[str]], kmh_per_unit: float) -> dict[int, dict[str, str]]:
    labels: dict[int, dict[str, str]] = {}
    left_out, left_out_until, previous_crossing = "no", -1, -1
    for number, speed, acceleration, lateral, context in rows:
        frame, lateral = int(float(number)), _snake_case(lateral)
        if lateral in ("u_turn", "reverse"):
            left_out, left_out_until = lateral, frame + CLIP_FRAMES
        if lateral in ("", "drive_straight", "reverse"):
            lateral = "none"
        longitudinal = _longitudinal(
            float(speed or "nan") * kmh_per_unit, float(acceleration or "nan")
        )
        labels[frame] = {
            "action": _action(longitudinal, lateral),
            "longitudinal": longitudinal,
            "lateral": lateral,
            "crossing": "none",
            "priority": "none",
            "left_out": left_out if frame < left_out_until else "no",
        }
        if context.strip():
            if ";" not in context:
                raise ValueError(f"frame {frame} has the context {context!r}, without a priority")
            kind, priority, *rest = map(_snake_case, context.split(";"))
            crossing = {"crossing": _CROSSINGS.get(kind, kind), "priority": priority}
            start = int(rest[0]) if rest and rest[0] else frame - APPROACH_FRAMES + 1
            # Where two approaches overlap, a frame belongs to the crossing that comes first.
            for earlier in labels.keys() & range(max(start, previous_crossing + 1), frame + 1):
                labels[earlier] |= crossing
            previous_crossing = frame
    return labels


def _longitudinal(speed_kmh: float, acceleration_mps2: float) -> str:
    if abs(acceleration_mps2) > ACCELERATING_MPS2:
        return "accelerate" if acceleration_mps2 > 0 else "decelerate"
    return "stopped" if speed_kmh < STOPPED_KMH else "maintain"


def _action(longitudinal: str, lateral: str) -> str:
    """One of the six columns of the SCOUT+ paper's tables."""
    if lateral == "none" or longitudinal == "stopped":
        return longitudinal
    return "lateral" if longitudinal == "maintain" else "lateral_longitudinal"


def _snake_case(text: str) -> str:
    return "_".join(text.lower().replace("-", " ").split())
