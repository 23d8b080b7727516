"""What is to be scored and how, checked before any work is done.

A *run* is a recording that is played on its own, and the unit that the bootstrap resamples: a bag,
a clip of a frame folder, or one of its loose images.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil
from os.path import commonpath
from pathlib import Path

import cv2
import numpy as np

from driver_gaze_ros.core.camera import DEFAULT_FOV_DEG
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.errors import InputError, SettingError
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.drive import UNDATED_START_S, Drive, interleave, is_bag
from driver_gaze_ros.drives.frame_folder import (
    DEFAULT_VIEWER,
    Still,
    in_number_order,
    list_images,
    read_bgr,
    read_frame_folder,
)
from driver_gaze_ros.drives.runs import map_for
from driver_gaze_ros.drives.saved_maps import (
    SavedMaps,
    find_map_folder,
    maps_of_images,
    numbered_maps,
)
from driver_gaze_ros.networks.catalog import find_model, without_frames
from driver_gaze_ros.networks.header import Header, read_header

GRID = (96, 54)
BASELINES = ("mean_map", "gaussian")
_EVERY_IN_BAGS = 8  # neighbouring frames of a video are nearly alike
_NAMES_SHOWN = 8
_MAX_OUTSIDE = 0.25  # of a folder's fixations; with more, they are in another image's pixels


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
    """The images of one sub-folder, in order, and those with ground truth by their index.

    An image in no sub-folder is a clip of its own. `folder` names the input that it is from.
    """

    images: list[Path]
    stills: dict[int, Still]
    folder: str

    @property
    def truth_source(self) -> str:
        return "maps" if next(iter(self.stills.values())).fixations is None else "fixations"

    def drive(self, fps: float) -> Drive:
        frames = (
            Frame(UNDATED_START_S + index / fps, read_bgr(image), cv2.COLOR_BGR2RGB)
            for index, image in enumerate(self.images)
        )
        return Drive(interleave(frames), len(self.images))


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
class Predictions:
    """A folder of maps that were made elsewhere, and those of each run."""

    name: str
    maps: dict[str, SavedMaps]


@dataclass(frozen=True)
class Plan:
    """`runs` are keyed by short names, and `unit` is the user's word for one of them.

    `fixations` are all those (N, 2) of each frame folder, as fractions of their images.
    """

    runs: Mapping[str, Run]
    unit: str
    every: int
    models: list[ScoredModel]
    predictions: list[Predictions]
    baseline: ScoredModel
    fixations: dict[str, Floats]
    protocol: Protocol

    @property
    def bags(self) -> dict[str, Bag]:
        return {name: run for name, run in self.runs.items() if isinstance(run, Bag)}

    @property
    def compared(self) -> list[ScoredModel | Predictions]:
        return [*self.models, *self.predictions]

    @property
    def prediction_count(self) -> int:
        return sum(ceil(_frame_count(run) / self.every) for run in self.runs.values())

    def spread_frames(self, count: int) -> dict[str, set[int]]:
        """Indices by run, among which are `count` predicted frames at even steps over all runs."""
        total = self.prediction_count
        picks = sorted({(2 * step + 1) * total // (2 * count) for step in range(count)})
        indices: dict[str, set[int]] = defaultdict(set)
        for name, run in self.runs.items():
            in_run = ceil(_frame_count(run) / self.every)
            for pick in picks:
                if 0 <= pick < in_run:  # a dropped frame may shift the predicted ones
                    indices[name].update(range(pick * self.every, (pick + 1) * self.every))
            picks = [pick - in_run for pick in picks]
        return dict(indices)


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
    paths: Sequence[Path],
    topics: Mapping[str, str],
    models: str | Sequence[str],
    baseline: str,
    protocol: Protocol,
    predictions: Sequence[Path] = (),
) -> Plan:
    """`paths` are all bags, or all frame folders. `predictions` are folders of saved maps."""
    models = [models] if isinstance(models, str) else models
    if absent := [path for path in paths if not path.exists()]:
        raise InputError(f"There is no bag or folder at {absent[0]}. Check the path.")
    if absent := [folder for folder in predictions if not folder.is_dir()]:
        raise InputError(f"There is no folder of maps at {absent[0]}. Check --predictions.")
    # Sorted, so that the intervals do not depend on the order in which the inputs were listed.
    paths = sorted(path.resolve() for path in paths)
    root = commonpath([path.parent for path in paths])
    names = {path: str(path.relative_to(root)) for path in paths}
    folders = [path for path in paths if path.is_dir() and not is_bag(path)]

    runs: Mapping[str, Run]
    if folders:
        kinds = {names[path]: "folders" if path in folders else "bags" for path in paths}
        _refuse_mixed("bags and frame folders", kinds)
        if protocol.map_path:
            raise SettingError("A folder of frames has no GPS to place on a map. Leave out --map.")
        stills = {names[path]: read_frame_folder(path, protocol.viewer) for path in paths}
        every, has_images = protocol.every or 1, True
        runs, saved = _open_folders(stills, every, predictions)
        unit = "clip" if any(still.clip for each in stills.values() for still in each) else "image"
        fixations = {names[path]: _fixations(path, stills[names[path]]) for path in paths}
    else:
        runs = bags = _open_bags([(names[path], path) for path in paths], topics, protocol)
        unit, every, fixations = "run", protocol.every or _EVERY_IN_BAGS, {}
        has_images = all("image" in bag.topics for bag in bags.values())
        saved = [_maps_of_bags(folder, bags) for folder in predictions]

    labels = _distinct([_short_name(path) for path in (*map(Path, models), *predictions)])
    return Plan(
        runs,
        unit,
        every,
        [_find(model, label, has_images) for model, label in zip(models, labels, strict=False)],
        [Predictions(*each) for each in zip(labels[len(models) :], saved, strict=True)],
        _find(baseline, _short_name(Path(baseline)), has_images),
        fixations,
        protocol,
    )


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


def _maps_of_bags(root: Path, bags: Mapping[str, Bag]) -> dict[str, SavedMaps]:
    return {
        name: numbered_maps(find_map_folder(root, name, len(bags) == 1), _frame_count(bag))
        for name, bag in bags.items()
    }


def _open_folders(
    folders: Mapping[str, list[Still]], every: int, predictions: Sequence[Path]
) -> tuple[dict[str, Clip], list[dict[str, SavedMaps]]]:
    """The runs, and their maps in each folder of `predictions`."""
    groups: dict[tuple[str, Path], list[Still]] = defaultdict(list)
    for folder, stills in folders.items():
        for still in stills:
            groups[folder, still.path.parent].append(still)

    clips: dict[str, Clip] = {}
    saved: list[dict[str, SavedMaps]] = [{} for _ in predictions]
    for (folder, parent), stills in groups.items():
        prefix = f"{folder}/" if len(folders) > 1 else ""
        by_path = {still.path: still for still in stills}
        images = in_number_order(list({*list_images(parent), *by_path}))
        labelled = {index: by_path[path] for index, path in enumerate(images) if path in by_path}
        clip_name = stills[0].clip
        if clip_name:
            scored = [index for index in labelled if index % every == 0]
            clips[prefix + clip_name] = Clip(images, labelled, folder)
        else:
            scored = list(labelled)[::every]
            for still in map(labelled.__getitem__, scored):
                clips[prefix + still.name] = Clip([still.path], {0: still}, folder)

        for root, by_run in zip(predictions, saved, strict=True):
            place = find_map_folder(root, (prefix + clip_name).rstrip("/"), len(groups) == 1)
            maps = maps_of_images(place, images, labelled, scored)
            if clip_name:
                by_run[prefix + clip_name] = maps
            else:
                for index in scored:
                    by_run[prefix + labelled[index].name] = SavedMaps(place, {0: maps.files[index]})
    refuse_mixed_truth({name: clip.truth_source for name, clip in clips.items()})
    return clips, saved


def _fixations(folder: Path, stills: list[Still]) -> Floats:
    each = [still.fixations / still.read_size() for still in stills if still.fixations is not None]
    points = np.concatenate([np.empty((0, 2)), *each])
    outside = ((points < 0) | (points > 1)).any(1).sum()
    if outside > _MAX_OUTSIDE * len(points):
        raise InputError(
            f"{outside:,} of the {len(points):,} fixations in {folder} lie outside their images. "
            "Give them in the pixels of these images, from the top left corner."
        )
    return points


def _refuse_mixed(what: str, kind_of: Mapping[str, str]) -> None:
    names_by_kind = defaultdict(list)
    for name, kind in kind_of.items():
        names_by_kind[kind].append(name)
    if len(names_by_kind) > 1:
        kinds = "; ".join(f"{kind}: {join_names(names)}" for kind, names in names_by_kind.items())
        raise InputError(f"One result cannot mix {what} ({kinds}). Evaluate each kind by itself.")


def _find(model: str, name: str, has_images: bool) -> ScoredModel:
    whole = find_model(model)
    checkpoint = whole if has_images else without_frames(whole)
    return ScoredModel(name, checkpoint, context_expert_only=checkpoint != whole)


def _short_name(path: Path) -> str:
    """Results get passed on, and full paths should not."""
    return str(Path(*path.parts[-2:]))


def _distinct(names: list[str]) -> list[str]:
    """Repeated names are numbered, and so are those that the baselines have."""
    seen = Counter(BASELINES)
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def _frame_count(run: Run) -> int:
    return len(run.images) if isinstance(run, Clip) else run.counts.get(run.frame_role, 0)
