"""Whether the camera shows the road, and what to predict when it does not."""

from collections import deque
from enum import Enum
from functools import cache

import cv2
import numpy as np
from safetensors.numpy import load_file

from driver_gaze_ros.core.camera import Camera, cell_angles
from driver_gaze_ros.core.context import Context, Floats, Pixels
from driver_gaze_ros.core.errors import Fault
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.networks.catalog import find_model

FROZEN_AFTER_S = 0.5  # a video whose frame rate was raised repeats its frames for less
_STANDING_MPS = 0.5
_LEFT_BEHIND_M = 5.0  # more than slow fixes overshoot a stop

_SAMPLE_SIZE = 192, 108  # nearest neighbours, not means, so that a live sensor's noise shows
_CAPTION_ROWS = 16  # of the sample: the height of a caption, and of the margins where they go

# A video codec keeps refining a frozen image, and redraws it at each keyframe. In grey levels:
_CODEC_BLOCK_ERROR = 8  # the most that this changes the mean of a block
_CODEC_NOISE = 0.2  # the mean change of a pixel between keyframes; a live sensor's is higher
_KEYFRAME_LENGTH = 3  # frames for which the change is higher
# While a vehicle moves, over this share of the blocks change by over so much in every frame.
_MOVING_SHARE, _MOVING_CHANGE = 0.25, 2

# Contrasts, edges and noise are in grey levels. Chosen on 3,239 BDD100K frames.
_BLANK_CONTRAST = 4
_BUSY_CONTRAST, _BUSY_EDGES = 100, 22
_MIN_EDGES_TO_NOISE = 4.5
_EDGE_ROWS, _EDGE_COLUMNS = 13, 15  # of 54 and 96: more than a caption or one upright edge fills
_ROUNDING_NOISE = 0.4
_GRAIN_TO_NOISE = 0.15  # about what white noise leaves in the edges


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
    """Checks one camera's frames, in order, for a covered lens and a frozen image.

    An image that repeats exactly, apart from a caption, is frozen unless there is a reason for it.
    Either the vehicle is known to stand, as in a simulator, or it is the only image so far and
    nothing says that the vehicle moves, as in a first test with a photograph.

    In compressed video, a frozen image repeats only roughly, and so does a standing vehicle's view.
    It counts as frozen if the vehicle moves, or if the image stopped faster than a vehicle can.
    """

    def __init__(self) -> None:
        self._reference: Pixels | None = None  # the sample that later frames have repeated
        self._previous: Pixels | None = None
        self._has_changed = False
        self._was_moving: deque[bool] = deque(maxlen=4)  # the image, in the latest frames
        self._stopped_abruptly = False
        self._noisy_frames = 0  # in a row
        self._stamp_s = 0.0
        self._repeats = 0
        self._repeated_s = 0.0
        self._driven_m = 0.0  # while the image repeated

    def check(self, frame: Frame, context: Context | None) -> CameraStatus:
        sample = _grey_sample(frame)
        speed_mps = abs(context.speed_mps) if context else 0.0
        self._count_repeats(sample, frame.stamp_s, speed_mps)

        if not _shows_a_scene(sample):
            is_blank = _contrast(sample) < _BLANK_CONTRAST
            return CameraStatus.BLANK if is_blank else CameraStatus.COVERED
        if self._repeated_s < FROZEN_AFTER_S or self._repeats < 2:
            return CameraStatus.CLEAR
        if self._has_moved(speed_mps):
            return CameraStatus.FROZEN
        if context:
            return CameraStatus.CLEAR
        return CameraStatus.FROZEN if self._has_changed else CameraStatus.STILL

    def _count_repeats(self, sample: Pixels, stamp_s: float, speed_mps: float) -> None:
        elapsed_s = max(stamp_s - self._stamp_s, 0.0)
        self._stamp_s = stamp_s
        sample = sample[_CAPTION_ROWS:-_CAPTION_ROWS]
        reference, previous, self._previous = self._reference, self._previous, sample
        if reference is None or previous is None:
            self._reference = sample
            return

        moving_share = (_block_changes(sample, previous) > _MOVING_CHANGE).mean()
        self._was_moving.append(bool(moving_share > _MOVING_SHARE))
        is_noisy = cv2.absdiff(sample, previous).mean() > _CODEC_NOISE
        self._noisy_frames = self._noisy_frames + 1 if is_noisy else 0
        should_change = self._stopped_abruptly or self._has_moved(speed_mps)
        is_rough_repeat = (
            should_change and _block_changes(sample, reference).max() <= _CODEC_BLOCK_ERROR
        )

        if self._is_exact_repeat(sample, reference, speed_mps) or (
            is_rough_repeat and not is_noisy
        ):
            self._repeats += 1
            self._repeated_s += elapsed_s
            self._driven_m += speed_mps * elapsed_s
        elif not is_rough_repeat or self._noisy_frames > _KEYFRAME_LENGTH:
            self._has_changed = True
            self._stopped_abruptly = sum(self._was_moving) >= 3
            self._reference = sample
            self._repeats = self._noisy_frames = 0
            self._repeated_s = self._driven_m = 0.0

    def _is_exact_repeat(self, sample: Pixels, reference: Pixels, speed_mps: float) -> bool:
        changed_rows = (sample != reference).any(axis=1)
        # Between the margins, a small change may be a pedestrian in front of a standing vehicle.
        allowed = _CAPTION_ROWS if self._has_moved(speed_mps) else 0
        return int(changed_rows.sum()) <= allowed

    def _has_moved(self, speed_mps: float) -> bool:
        # Once the vehicle has left the image behind, stopping does not make it current again.
        return speed_mps > _STANDING_MPS or self._driven_m > _LEFT_BEHIND_M


def _grey_sample(frame: Frame) -> Pixels:
    sample = cv2.resize(frame.pixels, _SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
    rgb = sample if frame.to_rgb is None else cv2.cvtColor(sample, frame.to_rgb)
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)  # type: ignore[return-value]


def _shows_a_scene(sample: Pixels) -> bool:
    """Whether edges stand out from the noise in many rows and columns, as on any road.

    Whatever lies on the lens is out of focus, so it has no sharp edges. Noise, frost and the grain
    of paper are about as strong in one place as in the next. A caption fills only a few rows.
    """
    despeckled = cv2.medianBlur(sample, 3)
    half = _halved(despeckled)
    edges = _inner(cv2.absdiff(half, cv2.GaussianBlur(half, (3, 3), 0)))
    # A busy street or a forest has edges everywhere, which would be mistaken for noise below.
    if _widespread_peak(edges) >= _BUSY_EDGES and _contrast(sample) >= _BUSY_CONTRAST:
        return True
    # Noise is stronger in a light leak than in the black around it, so measure it locally too.
    grain = _inner(cv2.blur(_halved(cv2.absdiff(sample, despeckled)), (11, 11)))
    median = _nth_largest(edges, edges.size // 2)
    noise = np.maximum(_GRAIN_TO_NOISE * grain, median) + _ROUNDING_NOISE
    return _widespread_peak(edges / noise) >= _MIN_EDGES_TO_NOISE


def _block_changes(sample: Pixels, earlier: Pixels) -> np.ndarray:
    """By how much the mean of each 8×8 block has changed."""
    change = cv2.subtract(sample, earlier, dtype=cv2.CV_16S)
    return np.abs(cv2.resize(change, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA))


def _contrast(sample: Pixels) -> int:
    """The range of brightness among 16×9 blocks, in which noise averages out."""
    return int(np.ptp(cv2.resize(sample, (16, 9), interpolation=cv2.INTER_AREA)))


def _halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image.astype(np.float32), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _inner(half: np.ndarray) -> np.ndarray:
    """Without the borders, which hold most captions, and where a blur is one-sided."""
    return half[6:-4, 2:-2]


def _widespread_peak(values: np.ndarray) -> float:
    """The highest level that is reached in `_EDGE_ROWS` rows and in `_EDGE_COLUMNS` columns."""
    in_rows = _nth_largest(values.max(axis=1), _EDGE_ROWS)
    in_columns = _nth_largest(values.max(axis=0), _EDGE_COLUMNS)
    return min(in_rows, in_columns)


def _nth_largest(values: np.ndarray, n: int) -> float:
    return float(np.partition(values, -n, axis=None)[-n])


def blind_density(camera: Camera, ahead: Floats, shape: tuple[int, ...]) -> Floats:
    """What `mean_prior` gives, as (rows, columns): broad, and true of roads in general.

    `ahead` is the direction of travel, as `Camera.angles` has it.
    """
    log_map = _mean_log_map()
    middle = (np.array(log_map.shape[::-1]) - 1) / 2
    cells = np.degrees(cell_angles(camera, (shape[1], shape[0])) - ahead) + middle
    columns, rows = np.moveaxis(cells.astype(np.float32), -1, 0)
    density = np.exp(
        cv2.remap(log_map, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    )
    return density / density.sum()


@cache
def _mean_log_map() -> Floats:
    """A cell for each degree. Reading it directly spares a second model and its export."""
    return load_file(find_model("mean_prior"))["log_map"][0]
