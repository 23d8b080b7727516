"""The recent frames that a network reads, with their optical flow and class scores."""

from collections.abc import Callable
from copy import copy
from functools import cache
from typing import Any

import cv2
import numpy as np

from driver_gaze_ros.core.context import Context, Pixels
from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.core.frame import Frame, LabelledFrame
from driver_gaze_ros.core.timing import StampedBuffer
from driver_gaze_ros.inference.backends import Backend
from driver_gaze_ros.inference.backends.backend import storage_on
from driver_gaze_ros.inference.segmenter import label_scores, load_segmenter
from driver_gaze_ros.networks.header import OWN_LABELS, SEGMENTER_STRIDE, Inputs, Video

_MAX_FLOW_INTERVAL_S = 0.5  # frames further apart have too little in common
_SATURATED_SPEED = 1.0  # in frame sides a second: flow this fast is a pure colour
_MIDDLEBURY_GRID = 120, 68  # on which the Multi-branch authors computed their flow
# Where red, yellow, green, cyan, blue, magenta and red again lie on Middlebury's colour wheel
# (Baker et al., 2011). A full turn ends one step short of the last.
_MIDDLEBURY_STEPS = 0, 15, 21, 25, 36, 49, 55

LazyArray = Callable[[], Any]  # one frame's part of one input, on the backend's device


class ClipBuffer:
    """Adding a frame only downsamples it. Its flow and class scores are computed when a clip
    first needs them, on the thread that asks, and cached for the clips that follow."""

    def __init__(self, inputs: Inputs, backend: Backend | None = None) -> None:
        self._inputs = inputs
        self._storage = storage_on(backend.device if backend else "cpu")
        self._timing: dict[str, tuple[int, float]] = {}  # each input's length and rate
        self._segmenter = None
        if inputs.frame_size:
            self._timing["clip"] = inputs.clip_length, inputs.clip_rate_hz
        if video := inputs.video:
            self._timing |= dict.fromkeys(video.shapes(), (video.length, video.rate_hz))
            if video.segmenter not in ("", OWN_LABELS):
                size_px = SEGMENTER_STRIDE * video.classes_px
                self._segmenter = load_segmenter(video.segmenter, size_px, backend)
        self._clear()

    @property
    def names(self) -> list[str]:
        """The inputs that this buffer provides."""
        return list(self._buffers)

    def empty_copy(self) -> "ClipBuffer":
        """A buffer without frames, which shares this one's segmenter."""
        empty = copy(self)
        empty._clear()
        return empty

    def add(self, frame: Frame, context: Context | None) -> None:
        video = self._inputs.video
        parts = self._video_parts(video, frame, context) if video else {}
        if size := self._inputs.frame_size:
            small = self._storage.downsample(frame, size, self._inputs.antialias)
            parts["clip"] = lambda: small
        for name, part in parts.items():
            self._buffers[name].add(frame.stamp_s, part)

    def deferred_clips(self) -> Callable[[], dict[str, Any]]:
        """A function that stacks the clips which end at the newest frame as of now."""
        clips = {
            name: buffer.resample(*self._timing[name]) for name, buffer in self._buffers.items()
        }
        return lambda: {
            name: self._storage.stack([part() for part in clip]) for name, clip in clips.items()
        }

    def _clear(self) -> None:
        self._previous: Frame | None = None
        self._buffers: dict[str, StampedBuffer[LazyArray]] = {
            name: StampedBuffer(length / rate_hz)
            for name, (length, rate_hz) in self._timing.items()
        }

    def _video_parts(
        self, video: Video, frame: Frame, context: Context | None
    ) -> dict[str, LazyArray]:
        size = video.size_px, video.size_px
        parts = {}
        source = frame
        if video.flow:  # OpenCV computes it, so the frame is downsampled on the CPU
            source = Frame(frame.stamp_s, frame.rgb(size))
            parts["flow"] = self._lazy(_flow_between, self._previous or source, source, video)
            self._previous = source
        if video.colour:
            small = self._storage.downsample(source, size)
            parts["video"] = lambda: small
        if video.segmenter:
            parts["classes"] = self._class_scores(frame, video.classes_px)
        if video.travel:
            travel = (1, context.speed_mps, context.yaw_rad) if context else (0, 0, 0)
            parts["travel"] = self._lazy(np.array, travel, np.float32)
        return parts

    def _class_scores(self, frame: Frame, size_px: int) -> LazyArray:
        if self._segmenter:
            side_px = SEGMENTER_STRIDE * size_px
            return self._lazy(self._segmenter, frame.rgb((side_px, side_px)))
        if isinstance(frame, LabelledFrame):
            return self._lazy(label_scores, frame.classes_png, size_px)
        raise ModelError(
            "The model reads a drive's own class labels, and these frames have none. Use a bag "
            "from `driver-gaze convert synthetic --classes`, or name a model as the segmenter."
        )

    def _lazy(self, compute: Callable[..., np.ndarray], *arguments: Any) -> LazyArray:
        return cache(lambda: self._storage.keep(compute(*arguments)))


def _flow_between(previous: Frame, current: Frame, video: Video) -> Pixels:
    interval_s = current.stamp_s - previous.stamp_s
    if not 0 < interval_s <= _MAX_FLOW_INTERVAL_S:
        return np.full_like(current.rgb(), 255)
    if video.middlebury:
        return middlebury_flow_image(previous.rgb(), current.rgb())
    return flow_image(previous.rgb(), current.rgb(), interval_s)


def _optical_flow(previous: Pixels, current: Pixels) -> np.ndarray:
    """(rows, columns, 2): how many pixels right and down each one moves."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (previous, current))
    return estimator.calc(*greys, None)  # type: ignore[call-overload]


def flow_image(previous: Pixels, current: Pixels, interval_s: float) -> Pixels:
    """The optical flow between two square RGB frames, as RGB: white is still, hue is direction.

    It shows speed, not displacement, so the camera's rate does not matter. Red is straight down,
    so that mirroring only swaps green and blue.
    """
    right, down = cv2.split(_optical_flow(previous, current))
    distance_px, hue_deg = cv2.cartToPolar(down, right, angleInDegrees=True)
    # The square root keeps visible the slow flow far ahead, which is where drivers look.
    saturation = np.sqrt(distance_px / (interval_s * len(current) * _SATURATED_SPEED)).clip(max=1)
    return _to_colours(hue_deg, saturation)


def middlebury_flow_image(previous: Pixels, current: Pixels) -> Pixels:
    """The same as the Multi-branch authors draw it: red is rightward, and the frame's fastest
    pixel is a pure colour."""
    flow = cv2.resize(
        _optical_flow(previous, current), _MIDDLEBURY_GRID, interpolation=cv2.INTER_AREA
    )
    right, down = cv2.split(flow * _MIDDLEBURY_GRID)  # the square frame regains its proportions
    distance, angle_deg = cv2.cartToPolar(right, down, angleInDegrees=True)
    steps = angle_deg / 360 * (_MIDDLEBURY_STEPS[-1] - 1)
    hue_deg = np.interp(steps, _MIDDLEBURY_STEPS, range(0, 361, 60))
    colours = _to_colours(hue_deg, distance / max(distance.max(), 1e-6))
    return cv2.resize(colours, current.shape[1::-1])  # type: ignore[return-value]


def _to_colours(hue_deg: np.ndarray, saturation: np.ndarray) -> Pixels:
    hsv = np.dstack([hue_deg, saturation, np.ones_like(hue_deg)]).astype(np.float32)
    return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), alpha=255)  # type: ignore[return-value]
