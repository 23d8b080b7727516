"""What is to be scored and how, checked before any work is done."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os.path import commonpath
from pathlib import Path

from driver_gaze_ros.core.camera import CameraConfig
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.runs import map_for
from driver_gaze_ros.networks.catalog import find_model, without_frames
from driver_gaze_ros.networks.header import Header, read_header

GRID = (96, 54)
_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Protocol:
    every: int = 8
    grid: tuple[int, int] = GRID  # columns, rows
    gps: bool = True
    map_path: Path | None = None
    rig: CameraConfig = field(default_factory=CameraConfig)
    backend: str = "auto"
    device: str = "auto"
    seed: int = 0

    def map_for(self, bag: Bag) -> Path | None:
        return self.map_path and map_for(bag.path, self.map_path, "--map")


@dataclass(frozen=True)
class Entrant:
    """A model as the user named it, and the checkpoint that is run for it."""

    name: str
    checkpoint: Path
    context_expert_only: bool

    @property
    def header(self) -> Header:
        return read_header(self.checkpoint)


@dataclass(frozen=True)
class Plan:
    bags: dict[str, Bag]  # by a short name
    model: Entrant
    baseline: Entrant
    protocol: Protocol


def make_plan(
    paths: Sequence[Path], topics: Mapping[str, str], model: str, baseline: str, protocol: Protocol
) -> Plan:
    bags = _open(paths, topics)
    for bag in bags.values():
        protocol.map_for(bag)  # so that a missing one is named now
    noted = {n: b.notes.get("truth") or b.notes.get("source") for n, b in bags.items()}
    refuse_mixed_truth({name: source for name, source in noted.items() if source})
    kinds = {n: "with images" if "image" in b.topics else "without" for n, b in bags.items()}
    _refuse_mixed("bags with and without images", kinds)
    frames = all("image" in bag.topics for bag in bags.values())
    return Plan(bags, _enter(model, frames), _enter(baseline, frames), protocol)


def refuse_mixed_truth(source_of: Mapping[str, str]) -> None:
    _refuse_mixed("different sources of truth", source_of)


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _open(paths: Sequence[Path], topics: Mapping[str, str]) -> dict[str, Bag]:
    """In a fixed order, so that the intervals do not depend on how the bags were listed."""
    paths = sorted(path.resolve() for path in paths)
    root = commonpath([path.parent for path in paths])
    bags: dict[str, Bag] = {}
    seen: dict[object, Path] = {}
    for path in paths:
        bag = bags[str(path.relative_to(root))] = Bag(path, topics)
        run = tuple(map(bag.notes.get, ("source", "split", "run"))) if "run" in bag.notes else path
        if run in seen:
            raise InputError(f"{seen[run]} and {path} are the same run. Name each run once.")
        seen[run] = path
    return bags


def _refuse_mixed(what: str, kind_of: Mapping[str, str]) -> None:
    names = defaultdict(list)
    for name, kind in kind_of.items():
        names[kind].append(name)
    if len(names) > 1:
        kinds = "; ".join(f"{kind}: {listed(bags)}" for kind, bags in names.items())
        raise InputError(f"One result cannot mix {what} ({kinds}). Evaluate each kind by itself.")


def _enter(name: str, frames: bool) -> Entrant:
    whole = find_model(name)
    checkpoint = whole if frames else without_frames(whole)
    short = Path(*Path(name).parts[-2:])  # results get passed on, and whole paths should not
    return Entrant(str(short), checkpoint, context_expert_only=checkpoint != whole)
