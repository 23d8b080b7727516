"""The cached samples of several drives as one data set."""

from bisect import bisect_right
from collections.abc import Sequence

import cv2
import numpy as np

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.training.cache import CachedSamples
from driver_gaze_ros.training.samples import Draw, Sample, Samples

_SPREAD_KEPT = 0.8  # a few drives with far-off mounts inflate the deviation


class Joined(Samples):
    def __init__(self, drives: Sequence[CachedSamples]) -> None:
        self._drives = [drive for drive in drives if len(drive)]
        self._starts = np.cumsum([0, *map(len, self._drives)]).tolist()

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, draw: Draw) -> Sample:
        number = self._drive_of(draw[0])
        return self._drives[number][draw[0] - self._starts[number]]

    def _drive_of(self, index: int) -> int:
        return bisect_right(self._starts, index) - 1


class Remounted(Joined):
    """Gives each training sample a random camera mount in place of its drive's own.

    The camera points a few degrees differently on every drive. Left alone, a network learns to
    tell the drive from its speeds and to recall that drive's tilt, which helps on no other.
    """

    def __init__(self, drives: Sequence[CachedSamples]) -> None:
        super().__init__(drives)
        centres = np.array([_usual_bearing(drive) for drive in self._drives])
        self._offsets, self._spread = centres - centres.mean(0), _SPREAD_KEPT * centres.std(0)

    def __getitem__(self, draw: Draw) -> Sample:
        sample, (index, seed) = super().__getitem__(draw), draw
        if seed is not None:
            mount = np.random.default_rng(seed).normal(0, self._spread)
            sample["bearings"] += (mount - self._offsets[self._drive_of(index)]).astype(np.float32)
        return sample


def _usual_bearing(drive: CachedSamples) -> Floats:
    """The centre of a drive's gaze. Squaring keeps rare glances aside from moving it."""
    bearings = drive[0]["bearings"]
    weights = cv2.resize(drive.truth_sum, bearings.shape[1::-1]) ** 2
    return np.average(bearings.reshape(-1, 2), axis=0, weights=weights.ravel())
