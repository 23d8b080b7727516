"""Whether the camera shows the road, and what to answer when it does not."""

from enum import Enum
from functools import cache

import cv2
import numpy as np
from safetensors.numpy import load_file

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Context, Floats, Pixels
from driver_gaze_ros.core.faults import Fault
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.inference.bearings import cell_angles
from driver_gaze_ros.networks.catalog import find_model

FROZEN_AFTER_S = 0.5  # a video whose rate was raised repeats its frames for less
_SAMPLE_SIZE = 192, 108  # picked, not averaged: a live sensor's noise must show
_BLOCKS_SIZE = 24, 12  # averaged, so that noise does not pass for a picture
_LEAST_CONTRAST = 4  # grey levels between the blocks; one headlight in the dark makes far more
_STANDING_MPS = 0.5
_LEFT_BEHIND_M = 5.0  # more than slow fixes overshoot a stop


class CameraStatus(Enum):
    """Each value is the message for the user."""

    CLEAR = ""
    STILL = "The image has never changed: treating it as a still image, not as a frozen camera."
    FROZEN = "The camera has frozen: predicting where drivers look on average."
    BLANK = "The image is black or blank: predicting where drivers look on average."
    COVERED = "The lens seems to be covered: predicting where drivers look on average."

    @property
    def blind(self) -> bool:
        """Whether the frame says nothing about the road now."""
        return self not in (CameraStatus.CLEAR, CameraStatus.STILL)

    @property
    def fault(self) -> Fault | None:
        return None if self is CameraStatus.CLEAR else Fault(self.name.lower(), self.value)


class CameraHealth:
    """A picture that repeats exactly is frozen, unless there is a reason for it: the vehicle is
    known to stand, as in a simulator, or it is the only picture so far and nothing says that the
    vehicle moves, as in a first test with a photograph."""

    def __init__(self) -> None:
        self._sample: Pixels | None = None
        self._stamp_s = self._same_s = self._driven_m = 0.0
        self._repeats = 0
        self._has_changed = False

    def check(self, frame: Frame, context: Context | None) -> CameraStatus:
        sample = cv2.resize(frame.pixels, _SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
        elapsed_s = max(frame.stamp_s - self._stamp_s, 0.0)
        speed_mps = abs(context.speed_mps) if context else 0.0
        if self._sample is not None and np.array_equal(sample, self._sample):
            self._repeats += 1
            self._same_s += elapsed_s
            self._driven_m += speed_mps * elapsed_s
        else:
            self._has_changed = self._sample is not None
            self._repeats, self._same_s, self._driven_m = 0, 0.0, 0.0
        self._sample, self._stamp_s = sample, frame.stamp_s  # type: ignore[assignment]

        blocks = cv2.resize(sample, _BLOCKS_SIZE, interpolation=cv2.INTER_AREA)
        if np.ptp(blocks, axis=(0, 1)).max() < _LEAST_CONTRAST:
            return CameraStatus.BLANK
        if self._same_s < FROZEN_AFTER_S or self._repeats < 2:
            return CameraStatus.CLEAR
        # Once the vehicle has left the picture behind, stopping does not make it true again.
        if speed_mps > _STANDING_MPS or self._driven_m > _LEFT_BEHIND_M:
            return CameraStatus.FROZEN
        if context:
            return CameraStatus.CLEAR
        return CameraStatus.FROZEN if self._has_changed else CameraStatus.STILL

    see = check


def blind_density(camera: Camera, ahead: Floats, shape: tuple[int, ...]) -> Floats:
    """What `mean_prior` gives, as (rows, columns): broad, and true of roads in general.

    `ahead` is the direction of travel, as `Camera.angles` has it.
    """
    log_map = _mean_log_map()
    middle = (np.array(log_map.shape[::-1]) - 1) / 2
    cells = np.degrees(cell_angles(camera, (shape[1], shape[0])) - ahead) + middle
    across, down = np.moveaxis(cells.astype(np.float32), -1, 0)
    density = np.exp(cv2.remap(log_map, across, down, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))
    return density / density.sum()


@cache
def _mean_log_map() -> Floats:
    """A cell for each degree. Reading it directly spares a second model and its export."""
    return load_file(find_model("mean_prior"))["log_map"][0]
