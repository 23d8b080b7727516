"""What the figures share: paths, bins, round numbers, and room for labels."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.report.events import Event

LEVELS = 5  # of attentiveness, each with its colour
UNKNOWN_LEVEL = -1
_MAX_NUMBERED = 12
_PHONE_SHRINKS = 3
_CLOCK_STEPS_S = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)

Item = TypeVar("Item")


def svg_path(lines: Iterable[Floats], closed: bool = False) -> str:
    """Path data for lines (N, 2), in whole units. A line of one point becomes a dot."""
    parts = []
    for line in lines:
        points = np.round(line).astype(int)
        steps = np.diff(points, axis=0)
        moves = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist())) or "0 0"
        parts.append(f"M{points[0, 0]} {points[0, 1]}l{moves}{'z' * closed}")
    return "".join(parts).replace(" -", "-")


def spans(chosen: NDArray[np.bool_]) -> list[slice]:
    """The runs of True."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return [slice(*pair) for pair in zip(edges[::2], edges[1::2], strict=True)]


def bin_means(values: Floats, starts: NDArray[np.integer]) -> Floats:
    """The mean of the known values from each start to the next, or NaN if none is known."""
    known = np.isfinite(values)
    counts = np.add.reduceat(known.astype(int), starts)
    return np.add.reduceat(np.where(known, values, 0), starts) / np.where(counts, counts, np.nan)


def levels(attentiveness: Floats) -> NDArray[np.integer]:
    steps = np.floor(attentiveness * LEVELS).clip(0, LEVELS - 1)
    return np.nan_to_num(steps, nan=UNKNOWN_LEVEL).astype(int)


def round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * max(digit for digit in (1, 2, 5) if digit * power <= value * (1 + 1e-9))


def clock_step_s(span_s: float, most: int) -> float:
    """The smallest round time of which `most` cover the span."""
    fitting = (step_s for step_s in _CLOCK_STEPS_S if step_s * most >= span_s)
    return next(fitting, 3600 * math.ceil(span_s / most / 3600))


def uncrowded(
    items: Iterable[Item],
    place_of: Callable[[Item], complex],
    room: float,
    taken: Iterable[complex] = (),
) -> list[Item]:
    """Those that are `room` away from all `taken` places, and from each earlier one that is."""
    kept, used = [], list(taken)
    for item in items:
        place = place_of(item)
        if all(abs(place - other) >= room for other in used):
            kept.append(item)
            used.append(place)
    return kept


def numbered(places: Mapping[Event, complex], room: float) -> dict[Event, bool]:
    """The longest events with room for their number, and whether they have it on a phone too."""
    wide = uncrowded(longest_first(places), places.__getitem__, room)[:_MAX_NUMBERED]
    narrow = uncrowded(wide, places.__getitem__, _PHONE_SHRINKS * room)
    return {event: event in narrow for event in wide}


def longest_first(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=lambda event: -event.duration_s)
