"""What a report was made from, and what its reader must know before trusting it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import numpy as np

from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.drive import UNDATED_START_S
from driver_gaze_ros.drives.generated import SYNTHETIC
from driver_gaze_ros.networks.header import Header
from driver_gaze_ros.report import wording
from driver_gaze_ros.report.drive_log import DriveLog, mean_of

_DATED_FROM_S = UNDATED_START_S + 86_400
_CONDITIONS = ("driver", "landscape", "light", "weather")
_CREDITS = ("credit", "data", "data_credit", "encoder")
_TERMS = ("terms", "data_terms")
_MOSTLY = 0.8


@dataclass(frozen=True)
class Sources:
    """Names carry no folders, since the page is made to be passed on."""

    bag: Bag
    model_name: str
    header: Header
    context_expert_only: bool
    map_name: str | None
    every: int

    @property
    def synthetic(self) -> bool:
        return self.bag.notes.get("source") == SYNTHETIC


def subtitle(sources: Sources, journal: DriveLog) -> list[str]:
    notes, stamp_s = sources.bag.notes, journal.first.stamp_s
    said = [f"{key} {notes[key]}" for key in _CONDITIONS if key in notes]
    if stamp_s > _DATED_FROM_S and not sources.synthetic:
        start = datetime.fromtimestamp(stamp_s, timezone.utc)
        said.insert(0, f"{start.day} {start:%B %Y, %H:%M} UTC")
    return said


def caveats(sources: Sources, journal: DriveLog) -> Iterator[str]:
    rows = journal.rows
    if sources.bag.damage:
        yield "The bag is cut short or lacks a file, so part of the drive is missing."
    if sources.context_expert_only:
        yield "There is no video, so the prediction knows nothing of traffic, signs or people."
    if not journal.knows("lat"):
        yield "There is no GPS position, so there is no route, speed or turn."
    elif (located := journal.share(np.isfinite(rows["lat"]))) < _MOSTLY:
        yield f"The position is known for only {wording.percent(located)} of the time."
    on_road = mean_of(rows, "on_road")
    if on_road is not None and not sources.map_name:
        yield "No street map was given (--map), so streets and junctions are unknown."
    elif on_road is not None and on_road < _MOSTLY:
        yield f"The vehicle was on the map's roads for {wording.percent(on_road)} of the time."
    if sources.bag.name in sources.header.notes.get("trained_on", ()):
        yield "The model was trained on this drive, which flatters the driver."
    if (unrecorded_s := journal.duration_s - rows["weight_s"].sum()) > 1:
        yield f"No frames were recorded for {wording.duration(unrecorded_s)} of the drive."
    if journal.clock_jumps:
        yield (
            f"The recording's clock jumps {wording.times(journal.clock_jumps)}. Times on this page "
            "run on as if it had not."
        )


def details(sources: Sources, journal: DriveLog) -> Iterator[tuple[str, str]]:
    (width, height), bag = journal.first.size, sources.bag
    frames = f"{wording.counted(len(journal.rows), 'frame')} of {width}×{height}"
    frames += f", one in {sources.every}" * (sources.every > 1)
    yield "Drive", f"{bag.name}: {frames}. 0:00 is the stamp {journal.first.stamp_s:.3f}."
    yield "Topics", ", ".join(bag.topics.values())
    if credit := _credit(bag.notes):
        yield "Data", credit
    alone = ", its context expert alone" * sources.context_expert_only
    yield "Model", f"{sources.model_name}{alone}. It sees nothing stamped after a frame."
    for credit in dict.fromkeys(_model_credits(sources.header.notes, sources)):
        yield "Model's sources", credit
    if sources.map_name:
        yield "Map", f"{sources.map_name}. © OpenStreetMap contributors, under the ODbL."


def _model_credits(notes: Mapping[str, Any], sources: Sources) -> Iterator[str]:
    """A joined model holds the notes of its parts."""
    if credit := _credit(notes):
        yield credit
    for part, inner in notes.items():
        ran = not (part == "scene" and sources.context_expert_only)
        if isinstance(inner, dict) and part != "recipe" and ran:
            yield from _model_credits(inner, sources)


def _credit(notes: Mapping[str, Any]) -> str:
    def said(keys: tuple[str, ...]) -> list[str]:
        values = (notes[key] for key in keys if key in notes)
        return [str(v) for value in values for v in (value if isinstance(value, list) else [value])]

    sentences = [*said(_CREDITS), *(f"Terms: {terms}" for terms in said(_TERMS))]
    return " ".join(f"{sentence.rstrip('.')}." for sentence in sentences)
