"""What is to be scored and how, checked before any work is done.

A *run* is a recording that is played on its own, and the unit that the bootstrap resamples: a bag,
a clip of a frame folder, or one of its loose images.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil
from os.path import commonpath
from pathlib import Path

import cv2

from driver_gaze_ros.core.camera import DEFAULT_FOV_DEG
from driver_gaze_ros.core.errors import InputError, SettingError
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.drive import UNDATED_START_S, Drive, interleave, is_bag
from driver_gaze_ros.drives.frame_folder import DEFAULT_VIEWER, Still, read_frame_folder
from driver_gaze_ros.drives.runs import map_for
from driver_gaze_ros.networks.catalog import find_model, without_frames
from driver_gaze_ros.networks.header import Header, read_header

GRID = (96, 54)
_EVERY_IN_BAGS = 8  # neighbouring frames of a video are nearly alike
_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Protocol:
    """The options of `driver-gaze evaluate`. `grid` is (columns, rows)."""

    every: int | None = None
    grid: tuple[int, int] = GRID
    gps: bool = True
    map_path: Path | None = None
    fps: float = 25.0
    viewer: str = DEFAULT_VIEWER
    fov_deg: float = DEFAULT_FOV_DEG
    straight_ahead: tuple[float, float] | None = None
    traffic_side: str = "right"
    backend: str = "auto"
    device: str = "auto"
    seed: int = 0

    def map_for(self, bag: Bag) -> Path | None:
        return self.map_path and map_for(bag.path, self.map_path, "--map")


@dataclass(frozen=True)
class Clip:
    """The frames of one sub-folder, in order. An image in no sub-folder is a clip of its own."""

    stills: list[Still]

    @property
    def truth_source(self) -> str:
        return "maps" if self.stills[0].fixations is None else "fixations"

    def drive(self, fps: float) -> Drive:
        frames = (
            Frame(UNDATED_START_S + index / fps, still.read_bgr(), cv2.COLOR_BGR2RGB)
            for index, still in enumerate(self.stills)
        )
        return Drive(interleave(frames), len(self.stills))


Run = Bag | Clip


@dataclass(frozen=True)
class ScoredModel:
    """A model as the user named it, and the checkpoint that is run for it."""

    name: str
    checkpoint: Path
    context_expert_only: bool

    @property
    def header(self) -> Header:
        return read_header(self.checkpoint)


@dataclass(frozen=True)
class Plan:
    """`runs` are keyed by short names, and `unit` is the user's word for one of them."""

    runs: Mapping[str, Run]
    unit: str
    every: int
    model: ScoredModel
    baseline: ScoredModel
    protocol: Protocol

    @property
    def bags(self) -> dict[str, Bag]:
        return {name: run for name, run in self.runs.items() if isinstance(run, Bag)}

    @property
    def prediction_count(self) -> int:
        return sum(ceil(_frame_count(run) / self.every) for run in self.runs.values())


@dataclass(frozen=True)
class Subset:
    """The frames that have, for each key of `labels`, one of its values."""

    group: str
    name: str
    labels: Mapping[str, tuple[str, ...]]

    def contains(self, frame_labels: Mapping[str, str]) -> bool:
        return all(frame_labels.get(key) in values for key, values in self.labels.items())


def _one_for_each(group: str, key: str, values: tuple[str, ...]) -> list[Subset]:
    return [Subset(group, value, {key: (value,)}) for value in values]


_ACTIONS = ("maintain", "accelerate", "decelerate", "lateral", "lateral_longitudinal", "stopped")
_TURNS = ("turn_left", "turn_right")
_CROSSINGS = ("signalized", "unsignalized", "roundabout", "highway")
_PRIORITIES = ("right_of_way", "yield")

# By the labels that `convert` writes.
SUBSETS = (
    Subset("overall", "all", {}),
    Subset("overall", "acting", {"subsequence": ("k",)}),
    *_one_for_each("action", "action", _ACTIONS),
    Subset("manoeuvre", "turn", {"lateral": _TURNS}),
    *_one_for_each("manoeuvre", "lateral", _TURNS),
    Subset("manoeuvre", "lane_change", {"lateral": ("lane_change_left", "lane_change_right")}),
    *_one_for_each("crossing", "crossing", _CROSSINGS),
    *_one_for_each("priority", "priority", _PRIORITIES),
    *(
        Subset("crossing_by_priority", f"{kind}/{way}", {"crossing": (kind,), "priority": (way,)})
        for kind, way in product(_CROSSINGS, _PRIORITIES)
    ),
    *_one_for_each("light", "light", ("morning", "evening", "night")),
)


def make_plan(
    paths: Sequence[Path], topics: Mapping[str, str], model: str, baseline: str, protocol: Protocol
) -> Plan:
    """`paths` are all bags, or all frame folders."""
    # Sorted, so that the intervals do not depend on the order in which the inputs were listed.
    paths = sorted(path.resolve() for path in paths)
    root = commonpath([path.parent for path in paths])
    names = {path: str(path.relative_to(root)) for path in paths}
    folders = [path for path in paths if path.is_dir() and not is_bag(path)]

    runs: Mapping[str, Run]
    if folders:
        kinds = {names[path]: "folders" if path in folders else "bags" for path in paths}
        _refuse_mixed("bags and frame folders", kinds)
        runs = clips = _open_folders({names[path]: path for path in paths}, protocol)
        unit = "clip" if any(clip.stills[0].clip for clip in clips.values()) else "image"
        every, has_images = protocol.every or 1, True
    else:
        runs = bags = _open_bags([(names[path], path) for path in paths], topics, protocol)
        unit, every = "run", protocol.every or _EVERY_IN_BAGS
        has_images = all("image" in bag.topics for bag in bags.values())
    models = _find(model, has_images), _find(baseline, has_images)
    return Plan(runs, unit, every, *models, protocol)


def refuse_mixed_truth(source_of: Mapping[str, str]) -> None:
    _refuse_mixed("different sources of ground truth", source_of)


def join_names(names: Iterable[str]) -> str:
    """Such as "a, b, c and 9 more"."""
    names = list(names)
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _open_bags(
    paths: Sequence[tuple[str, Path]], topics: Mapping[str, str], protocol: Protocol
) -> dict[str, Bag]:
    bags: dict[str, Bag] = {}
    seen: dict[object, Path] = {}
    for name, path in paths:
        bags[name] = bag = Bag(path, topics)
        identity: object = path
        if "run" in bag.notes:  # so that two conversions of one run are found too
            identity = bag.notes.get("source"), bag.notes.get("split"), bag.notes["run"]
        if identity in seen:
            raise InputError(f"{seen[identity]} and {path} are the same run. Name each run once.")
        seen[identity] = path
        protocol.map_for(bag)  # raises now if the map is missing

    sources = {
        name: bag.notes.get("truth") or bag.notes.get("source") for name, bag in bags.items()
    }
    refuse_mixed_truth({name: source for name, source in sources.items() if source})
    kinds = {n: "with images" if "image" in bag.topics else "without" for n, bag in bags.items()}
    _refuse_mixed("bags with and without images", kinds)
    return bags


def _open_folders(folders: Mapping[str, Path], protocol: Protocol) -> dict[str, Clip]:
    if protocol.map_path:
        raise SettingError("A folder of frames has no GPS to place it on a map. Leave out --map.")
    clips: dict[str, Clip] = {}
    for folder_name, folder in folders.items():
        prefix = f"{folder_name}/" if len(folders) > 1 else ""
        stills = read_frame_folder(folder, protocol.viewer)
        for still in [still for still in stills if not still.clip][:: protocol.every]:
            clips[prefix + still.name] = Clip([still])
        for still in stills:
            if still.clip:
                clips.setdefault(prefix + still.clip, Clip([])).stills.append(still)
    refuse_mixed_truth({name: clip.truth_source for name, clip in clips.items()})
    return clips


def _refuse_mixed(what: str, kind_of: Mapping[str, str]) -> None:
    names_by_kind = defaultdict(list)
    for name, kind in kind_of.items():
        names_by_kind[kind].append(name)
    if len(names_by_kind) > 1:
        kinds = "; ".join(f"{kind}: {join_names(names)}" for kind, names in names_by_kind.items())
        raise InputError(f"One result cannot mix {what} ({kinds}). Evaluate each kind by itself.")


def _find(model: str, has_images: bool) -> ScoredModel:
    whole = find_model(model)
    checkpoint = whole if has_images else without_frames(whole)
    short_name = Path(*Path(model).parts[-2:])  # results get passed on, and full paths should not
    return ScoredModel(str(short_name), checkpoint, context_expert_only=checkpoint != whole)


def _frame_count(run: Run) -> int:
    return len(run.stills) if isinstance(run, Clip) else run.counts.get(run.frame_role, 0)
