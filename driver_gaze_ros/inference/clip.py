"""The recent frames that a network reads, with their optical flow and class scores."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np

from driver_gaze_ros.core.context import Context, Pixels
from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.core.frame import Frame, LabelledFrame
from driver_gaze_ros.core.timing import StampedBuffer
from driver_gaze_ros.inference.backends import Backend
from driver_gaze_ros.inference.backends.storage import storage_on
from driver_gaze_ros.inference.segmenter import label_scores, load_segmenter
from driver_gaze_ros.networks.header import OWN_LABELS, SEGMENTER_STRIDE, Inputs, Video

_LONGEST_FLOW_S = 0.5  # frames further apart have too little in common

_FULL_SPEED = 1.0  # frame sides a second, at which the colour is pure

Row = Callable[[], Any]  # one frame's part of one input


class ClipBuffer:
    """Adding a frame only shrinks it. Its flow and classes are worked out when a clip first needs
    them, on the thread that asks, and kept for the clips that follow."""

    def __init__(self, inputs: Inputs, backend: Backend | None = None) -> None:
        self._inputs, self._store = inputs, storage_on(backend.device if backend else "cpu")
        self._timing: dict[str, tuple[int, float]] = {}  # each input's length and rate
        self._previous: Frame | None = None
        self._segment = None
        if inputs.frame_size:
            self._timing["clip"] = inputs.clip_length, inputs.clip_rate_hz
        if video := inputs.video:
            self._timing |= dict.fromkeys(video.shapes(), (video.length, video.rate_hz))
            if video.segmenter not in ("", OWN_LABELS):
                self._segment = load_segmenter(
                    video.segmenter, SEGMENTER_STRIDE * video.classes_px, backend
                )
        self._rows: dict[str, StampedBuffer[Row]] = {
            name: StampedBuffer(length / rate_hz)
            for name, (length, rate_hz) in self._timing.items()
        }

    @property
    def names(self) -> list[str]:
        return list(self._rows)

    def add(self, frame: Frame, context: Context | None) -> None:
        rows = self._video_rows(self._inputs.video, frame, context) if self._inputs.video else {}
        if size := self._inputs.frame_size:
            small = self._store.downsample(frame, size)
            rows["clip"] = lambda: small
        for name, row in rows.items():
            self._rows[name].add(frame.stamp_s, row)

    def promise(self) -> Callable[[], dict[str, Any]]:
        """The clips that end at the newest frame, to be put together later."""
        clips = {name: rows.resample(*self._timing[name]) for name, rows in self._rows.items()}
        return lambda: {n: self._store.stack([row() for row in clip]) for n, clip in clips.items()}

    def _video_rows(self, video: Video, frame: Frame, context: Context | None) -> dict[str, Row]:
        size, rows = (video.size_px, video.size_px), {}
        if video.flow:  # which OpenCV works out, so the small frame is made on the CPU
            frame_for_flow = Frame(frame.stamp_s, frame.rgb(size))
            rows["flow"] = self._kept(_flow, self._previous or frame_for_flow, frame_for_flow)
            self._previous = frame_for_flow
        if video.colour:
            small = self._store.downsample(frame_for_flow if video.flow else frame, size)
            rows["video"] = lambda: small
        if video.segmenter:
            rows["classes"] = self._classes(frame, video.classes_px)
        if video.travel:
            travel = (1, context.speed_mps, context.yaw_rad) if context else (0, 0, 0)
            rows["travel"] = self._kept(np.array, travel, np.float32)
        return rows

    def _classes(self, frame: Frame, size_px: int) -> Row:
        if self._segment:
            return self._kept(self._segment, frame.rgb((SEGMENTER_STRIDE * size_px,) * 2))
        if isinstance(frame, LabelledFrame):
            return self._kept(label_scores, frame.classes_png, size_px)
        raise ModelError(
            "The model reads a drive's own class labels, and these frames have none. Use a bag "
            "from `driver-gaze convert synthetic --classes`, or name a model as the segmenter."
        )

    def _kept(self, work: Callable[..., np.ndarray], *arguments: Any) -> Row:
        return cache(lambda: self._store.keep(work(*arguments)))


def _flow(before: Frame, now: Frame) -> Pixels:
    if 0 < (interval_s := now.stamp_s - before.stamp_s) <= _LONGEST_FLOW_S:
        return flow_image(before.rgb(), now.rgb(), interval_s)
    return np.full_like(now.rgb(), 255)


def flow_image(before: Pixels, now: Pixels, interval_s: float) -> Pixels:
    """The motion between two square RGB frames, as RGB: white is still, and hue is direction.

    It shows speed, not displacement, so the camera's rate does not matter. Red is straight down,
    so that a mirror only swaps green and blue.
    """
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (before, now))
    right, down = cv2.split(estimator.calc(*greys, None))  # type: ignore[call-overload]
    distance_px, hue_deg = cv2.cartToPolar(down, right, angleInDegrees=True)
    # The root keeps visible the slow flow far ahead, which is where drivers look.
    saturation = np.sqrt(distance_px / (interval_s * len(now) * _FULL_SPEED)).clip(max=1)
    wheel = cv2.merge([hue_deg, saturation.astype(np.float32), np.ones_like(hue_deg)])
    return cv2.convertScaleAbs(cv2.cvtColor(wheel, cv2.COLOR_HSV2RGB), alpha=255)  # type: ignore[return-value]
