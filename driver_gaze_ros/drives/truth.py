"""The ground truth and labels of any bag, frame by frame."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import FrameInfo
from driver_gaze_ros.core.gaze import Gaze, GazeUnitsCheck, on_scene, truth_map
from driver_gaze_ros.core.timing import StampFilter
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.drive import Fixations, Labels, TruthMap
from driver_gaze_ros.messages.images import decode_image

Density = NDArray[np.float32]
Size = tuple[int, int]

SIGMA_OF_WIDTH = 60 / 1920
HALF_WINDOW_S = 0.5  # 12 frames either way at 25 Hz, each with its half frame of gaze
_SAME_FRAME_S = 0.001


@dataclass(frozen=True, eq=False)
class Truth:
    """A bag's ground truth. Indices count its frames, at `stamps_s`. Maps are drawn on demand."""

    source: str
    stamps_s: Floats
    _draw: Callable[[float], Density | None]
    _labels: list[dict[str, str]]

    def map_at(self, index: int) -> Density | None:
        """(rows, columns), summing to 1; None if the frame has no ground truth or is left out."""
        if self._labels[index].get("left_out", "no") != "no":
            return None
        return self._draw(self.stamps_s[index])

    def labels_at(self, index: int) -> dict[str, str]:
        return dict(self._labels[index])

    def index_at(self, stamp_s: float) -> int:
        """The frame nearest to a stamp, for a reader that skips some, such as unreadable images."""
        return int(np.abs(self.stamps_s - stamp_s).argmin())


def read_truth(bag: Bag, grid: Size, straight_ahead: tuple[float, float] | None = None) -> Truth:
    """Ground truth on a grid of (width, height): the bag's own if it has any, else its gaze.

    Recorded gaze must lie mostly near `straight_ahead`, in fractions of the image, or its centre.
    """
    if "truth_map" in bag.annotations:
        role = "truth_map"
    elif "fixations" in bag.annotations:
        role = "fixations"
    else:
        role = "gaze"
        bag.refuse_several(role)
    if bag.notes.get("truth") == "none" or role not in bag.topics | bag.annotations:
        raise InputError(
            f"{bag.path} has no ground truth. Record measured gaze on /driver/gaze, or convert "
            "the data set with its annotations."
        )
    by_type = _read_by_type(bag, (bag.frame_role, role, "labels"))
    if not by_type[FrameInfo]:
        bag.require("image")
    stamps_s, size = _stamps_s(by_type[FrameInfo]), by_type[FrameInfo][0].size

    if role == "truth_map":
        draw = _per_frame(by_type[TruthMap], lambda item: _resample(item, grid))
    elif role == "fixations":
        draw = _per_frame(by_type[Fixations], lambda item: _blur(item.points, size, grid))
    else:
        if "source" not in bag.notes:  # our converters write pixels
            _check_units(bag, by_type[Gaze], size, straight_ahead or (0.5, 0.5))
        draw = _from_gaze(by_type[Gaze], size, grid)
    labels = sorted(by_type[Labels], key=lambda item: item.stamp_s)
    values: list[dict[str, str]] = [{}, *(item.values for item in labels)]
    active = np.searchsorted(_stamps_s(labels), stamps_s + _SAME_FRAME_S)
    source = bag.notes.get("truth") or bag.notes.get("source") or role
    return Truth(source, stamps_s, draw, [values[i] for i in active])


def _read_by_type(bag: Bag, roles: tuple[str, ...]) -> dict[type, list[Any]]:
    """Frames and gaze get the stamps that the predictor and the monitor give them."""
    by_type: dict[type, list[Any]] = defaultdict(list)
    filters = {FrameInfo: StampFilter(), Gaze: StampFilter()}
    for arrival_s, reading in bag.drive(roles, pixels=False).events:
        if isinstance(reading, FrameInfo | Gaze):
            stamp_s = filters[type(reading)].stamp(reading.stamp_s, arrival_s)
            # Late messages keep their own stamps: ground truth need not be causal.
            if stamp_s is not None and stamp_s != reading.stamp_s:
                reading = replace(reading, stamp_s=stamp_s)
        by_type[type(reading)].append(reading)
    return by_type


def _check_units(bag: Bag, gaze: list[Gaze], size: Size, ahead: tuple[float, float]) -> None:
    check, road_px = GazeUnitsCheck(), (ahead[0] * size[0], ahead[1] * size[1])
    for previous, sample in pairwise(gaze):
        check.add(sample, road_px, min(abs(sample.stamp_s - previous.stamp_s), HALF_WINDOW_S))
    if check.fault:
        raise InputError(f"{bag.path}: {check.fault.message}")


def _from_gaze(gaze: list[Gaze], size: Size, grid: Size) -> Callable[[float], Density | None]:
    kept = sorted(filter(on_scene, gaze), key=lambda sample: sample.stamp_s)
    times_s, points = _stamps_s(kept), np.array([(g.u, g.v) for g in kept]).reshape(-1, 2)

    def draw(stamp_s: float) -> Density | None:
        first, end = times_s.searchsorted((stamp_s - HALF_WINDOW_S, stamp_s + HALF_WINDOW_S))
        return _blur(points[first:end], size, grid)

    return draw


def _per_frame(
    items: list[Any], render: Callable[[Any], Density | None]
) -> Callable[[float], Density | None]:
    items = sorted(items, key=lambda item: item.stamp_s)
    times_s = _stamps_s(items)

    def draw(stamp_s: float) -> Density | None:
        first, end = times_s.searchsorted((stamp_s - _SAME_FRAME_S, stamp_s + _SAME_FRAME_S))
        return render(items[first]) if end > first else None

    return draw


def _blur(points: Floats, size: Size, grid: Size) -> Density | None:
    if not len(points):
        return None
    inside = points.clip(0, (size[0] - 1, size[1] - 1))
    return truth_map(inside, size, SIGMA_OF_WIDTH * size[0], grid)


def _resample(stored: TruthMap, grid: Size) -> Density | None:
    grey = decode_image(stored.png, f"The ground-truth map stamped {stored.stamp_s:.3f}")[..., 0]
    method = cv2.INTER_AREA if grid[0] < grey.shape[1] else cv2.INTER_LINEAR
    density = np.asarray(
        cv2.resize(grey.astype(np.float32), grid, interpolation=method), np.float32
    )
    return density / density.sum() if density.any() else None


def _stamps_s(readings: list[Any]) -> Floats:
    return np.array([reading.stamp_s for reading in readings])
