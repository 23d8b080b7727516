"""Bags with measured gaze or truth maps, as a source of samples."""

import fcntl
import hashlib
import logging
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import numpy as np
from pydantic import Field, PositiveInt

import driver_gaze_ros
from driver_gaze_ros.core.errors import InputError, SettingError
from driver_gaze_ros.core.files import cache_dir, fingerprint
from driver_gaze_ros.core.outputs import staged
from driver_gaze_ros.drives.drive import is_bag
from driver_gaze_ros.drives.runs import map_for, run_range
from driver_gaze_ros.networks.header import Inputs
from driver_gaze_ros.training.cache import CachedSamples
from driver_gaze_ros.training.joined import Joined, Remounted
from driver_gaze_ros.training.samples import Source, Split, local_path

logger = logging.getLogger(__name__)

# The code that decides what a sample holds. A change to it must not be served from the cache.
_SHAPING = (
    "streets/*.py",
    "inference/*.py",
    "drives/*.py",
    "drives/storage/*.py",
    "training/cache.py",
    "training/extract.py",
)


class BagSource(Source):
    folder: str = Field(exclude=True)
    training: str = Field(coerce_numbers_to_str=True)
    validation: str = Field(default="", coerce_numbers_to_str=True)
    map: str = Field(default="", exclude=True)
    also_without_map: bool = False
    shuffle_mounts: bool = False
    every: PositiveInt = 8
    grid: tuple[PositiveInt, PositiveInt] = (96, 54)
    fov_deg: float = Field(default=90.0, ge=10, le=170)
    left_hand_traffic: bool = False
    topics: dict[str, str] = Field(default_factory=dict)
    cache: str = Field(default="", exclude=True)

    def split(self, inputs: Inputs) -> Split:
        training, validation = self._select(self.training), self._select(self.validation)
        if self.fold is not None:
            validation = training[self.fold :: self.folds]
            training = [bag for bag in training if bag not in validation]
        if both := sorted(set(training) & set(validation)):
            raise SettingError(f"{both[0]} is in both data.training and data.validation.")
        if (inputs.patch or inputs.road) and not self.map:
            logger.warning("The network reads the map, but data.map names none.")
        learnt = [self._cached(bag, self._map_for(bag), inputs) for bag in training]
        held = [self._cached(bag, self._map_for(bag), inputs) for bag in validation]
        notes = _provenance(learnt, held)
        if self.also_without_map and self.map:
            learnt += [self._cached(bag, None, inputs) for bag in training]
        if not (count := sum(map(len, learnt))):
            raise InputError("No frame of the training bags has ground truth.")
        mean_map = reduce(np.add, (part.truth_sum for part in learnt)) / count
        shuffled = self.shuffle_mounts and inputs.bearings_grid
        joined = Remounted(learnt) if shuffled else Joined(learnt)
        held_out = [part.notes["name"] for part in held]
        return Split(joined, Joined(held), mean_map, held_out, notes)

    def _select(self, selection: str) -> list[Path]:
        """The bags for a list, between commas, of numbers, ranges of them, and name patterns."""
        folder, bags = local_path(self.folder), []
        for item in filter(None, map(str.strip, selection.split(","))):
            if wanted := run_range(item):
                found = [
                    p for p in folder.glob("*") if p.name.isdecimal() and int(p.name) in wanted
                ]
            else:
                found = [] if item.startswith("/") else list(folder.glob(item))
            if not (found := list(filter(is_bag, found))):
                raise InputError(f"No bag in {folder} matches '{item}'. Check data.folder.")
            bags += sorted(found)
        return list(dict.fromkeys(bags))

    def _map_for(self, bag: Path) -> Path | None:
        return map_for(bag, local_path(self.map), "data.map") if self.map else None

    def _cached(self, bag: Path, road_map: Path | None, inputs: Inputs) -> CachedSamples:
        root = local_path(self.cache) if self.cache else cache_dir() / "samples"
        entry = root / f"{bag.name}-{self._key(bag, road_map, inputs)}"
        if not entry.exists():
            # Only here are bag and map libraries needed.
            from driver_gaze_ros.training.extract import extract

            root.mkdir(parents=True, exist_ok=True)
            with (root / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # torchrun's processes all come this way
                if not entry.exists():
                    logger.info("Caching the samples of %s.", bag)
                    with staged(entry) as draft:
                        extract(bag, road_map, inputs, self, draft)
        return CachedSamples(entry)

    def _key(self, bag: Path, road_map: Path | None, inputs: Inputs) -> str:
        """Made of contents, not paths or dates, so that a cache can be copied to a GPU server."""
        choices = self.model_dump(
            include={"every", "grid", "fov_deg", "left_hand_traffic", "topics"}
        )
        digest = hashlib.sha256(repr((inputs, choices)).encode())
        package = Path(driver_gaze_ros.__file__).parent
        for source in sorted(file for pattern in _SHAPING for file in package.glob(pattern)):
            digest.update(source.read_bytes())
        files = sorted(bag.iterdir()) if bag.is_dir() else [bag]
        for file in filter(Path.is_file, [*files, *filter(None, [road_map])]):
            digest.update(fingerprint(file))
        return digest.hexdigest()[:16]


def _provenance(
    learnt: Sequence[CachedSamples], held: Sequence[CachedSamples]
) -> dict[str, object]:
    """What the checkpoint records of its data."""
    by_truth = {part.notes["truth"]: part.notes["name"] for part in (*learnt, *held)}
    if len(by_truth) > 1:
        examples = ", ".join(f"{name} has {truth}" for truth, name in by_truth.items())
        raise InputError(f"The bags mix sources of truth ({examples}). Convert them alike.")

    def said(key: str) -> list[str]:
        return sorted({part.notes[key] for part in learnt if key in part.notes})

    return {
        "trained_on": [part.notes["name"] for part in learnt],
        "truth": next(iter(by_truth), "none"),
        "future_velocity": "yes" in said("future_velocity"),
        "data_credit": said("credit"),
        "data_terms": said("terms"),
    }
