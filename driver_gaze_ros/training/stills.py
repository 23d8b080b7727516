"""Photographs of roads with the fixations of people who viewed them, as a source of samples."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from driver_gaze_ros.core.context import Floats, Pixels
from driver_gaze_ros.core.errors import InputError, SettingError, did_you_mean
from driver_gaze_ros.core.frame import downsample
from driver_gaze_ros.drives.gaussians import truth_map
from driver_gaze_ros.networks.header import Inputs
from driver_gaze_ros.training.augment import random_look, random_view
from driver_gaze_ros.training.samples import Draw, Sample, Samples, Source, Split, local_path

TRUTH_SIZE = (128, 96)  # width, height


@dataclass(frozen=True)
class Still:
    name: str
    image: Pixels  # RGB
    fixations: Floats


class StillsSource(Source):
    folder: str = Field(exclude=True)
    viewer: str = "driver"
    sigma_of_width: PositiveFloat = 0.03
    augmented_share: float = Field(default=0.75, ge=0, le=1)
    split_seed: NonNegativeInt = 0
    same_place: list[list[str]] = Field(default_factory=list)

    def split(self, inputs: Inputs) -> Split:
        if inputs.frame_size is None or inputs != Inputs(frame_size=inputs.frame_size):
            raise SettingError(
                "Stills can train only a network that takes one frame and nothing else. "
                "Change data.source or model.architecture."
            )
        stills = read_stills(local_path(self.folder), self.viewer)
        held_out = [] if self.fold is None else self.deal([s.name for s in stills])[self.fold]
        training, validation = (
            StillSamples(
                [s for s in stills if (s.name in held_out) == held], self, inputs.frame_size
            )
            for held in (False, True)
        )
        mean_map = np.mean([training[i, None]["truth"] for i in range(len(training))], axis=0)
        return Split(training, validation, mean_map, held_out)

    def deal(self, names: Sequence[str]) -> list[list[str]]:
        """Shuffle the names into folds of even size, keeping each `same_place` group together."""
        grouped = [name for group in self.same_place for name in group]
        for name in grouped:
            if name not in names or grouped.count(name) > 1:
                raise SettingError(
                    f"data.same_place repeats '{name}', or there is no such picture. "
                    "Correct the list, or clear it with data.same_place=[]."
                )
        places = [*self.same_place, *([name] for name in names if name not in grouped)]
        if len(places) < self.folds:
            raise SettingError(f"{len(places)} places are too few to fill data.folds={self.folds}.")
        order = np.random.default_rng(self.split_seed).permutation(len(places))
        folds: list[list[str]] = [[] for _ in range(self.folds)]
        for place in sorted((places[index] for index in order), key=len, reverse=True):
            min(folds, key=len).extend(place)
        return [sorted(fold) for fold in folds]


@dataclass(frozen=True)
class StillSamples(Samples):
    stills: list[Still]
    source: StillsSource
    frame_size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.stills)

    def __getitem__(self, draw: Draw) -> Sample:
        index, seed = draw
        image, fixations = self.stills[index].image, self.stills[index].fixations
        rng = np.random.default_rng(seed)
        augmented = seed is not None and rng.random() < self.source.augmented_share
        if augmented:
            image, fixations = random_view(image, fixations, rng)
        height, width = image.shape[:2]
        frame = downsample(image, self.frame_size)
        if augmented:
            frame = random_look(frame, np.median(fixations[:, 1]) / height * len(frame), rng)
        sigma_px = self.source.sigma_of_width * width
        truth = truth_map(fixations, (width, height), sigma_px, TRUTH_SIZE)
        return {"clip": frame[None], "truth": truth}


def read_stills(folder: Path, viewer: str) -> list[Still]:
    """The pictures that `fixations.csv` (image, viewer, x, y) names, with one kind of viewer."""
    table = folder / "fixations.csv"
    if not table.is_file():
        raise InputError(f"{table} does not exist. Pass data.folder=FOLDER, the stills' folder.")
    fixations: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    with table.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file)
        try:
            rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
            for row in rows:
                point = np.asarray_chkfinite([float(row["x"]), float(row["y"])])
                fixations[row["viewer"].strip().lower()][row["image"].strip()].append(point)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{table}, line {rows.line_num}: give image, viewer, and x and y as numbers."
            ) from error
    if (viewer := viewer.lower()) not in fixations:
        raise InputError(f"{table} has no viewer '{viewer}'. {did_you_mean(viewer, fixations)}")
    return [
        Still(name, _read_rgb(folder / name), np.array(points))
        for name, points in sorted(fixations[viewer].items())
    ]


def _read_rgb(path: Path) -> Pixels:
    image = cv2.imread(str(path)) if path.is_file() else None
    if image is None:
        raise InputError(f"{path} is missing or no picture. Restore it, or drop its fixations.")
    return np.ascontiguousarray(image[..., ::-1], np.uint8)
