"""The recent frames as `Video` describes them, with what is worked out from each."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from driver_gaze_ros.context import Context, Pixels
from driver_gaze_ros.drives.drive import LabelledFrame
from driver_gaze_ros.errors import ModelError
from driver_gaze_ros.inference.flow import flow_picture
from driver_gaze_ros.inference.frame import Frame
from driver_gaze_ros.inference.segmenter import STRIDE, label_scores, load_segmenter
from driver_gaze_ros.inference.timeline import Timeline
from driver_gaze_ros.networks.header import OWN_LABELS, Video

_LONGEST_FLOW_S = 0.5  # frames further apart have too little in common

Layers = dict[str, Callable[[], np.ndarray]]  # one frame's row of each input


class Reel:
    """Adding a frame only shrinks it. Its flow and classes are worked out when a clip first needs
    them, on the thread that asks, and kept for the clips that follow."""

    def __init__(self, video: Video, device: str = "auto", threads: int | None = None) -> None:
        self._video = video
        self._frames: Timeline[Layers] = Timeline(video.length / video.rate_hz)
        self._previous: Frame | None = None
        self._segment = None
        if video.segmenter not in ("", OWN_LABELS):
            self._segment = load_segmenter(video.segmenter, device, threads)

    def add(self, frame: Frame, context: Context | None) -> None:
        video = self._video
        small = Frame(frame.stamp_s, frame.rgb((video.size_px, video.size_px)))
        layers: Layers = {}
        if video.colour:
            layers["video"] = small.rgb
        if video.flow:
            layers["flow"] = cache(partial(_flow, self._previous or small, small))
        if video.segmenter:
            layers["classes"] = cache(self._classes(frame))
        if video.travel:
            row = (1, context.speed_mps, context.yaw_rad) if context else (0, 0, 0)
            layers["travel"] = partial(np.array, row, np.float32)
        self._frames.add(frame.stamp_s, layers)
        self._previous = small

    def clip(self) -> list[Layers]:
        """The frames that end at the newest, oldest first."""
        return self._frames.resample(self._video.length, self._video.rate_hz)

    def _classes(self, frame: Frame) -> Callable[[], Pixels]:
        size_px = self._video.classes_px
        if self._segment:
            return partial(self._segment, frame.rgb((STRIDE * size_px, STRIDE * size_px)))
        if isinstance(frame, LabelledFrame):
            return partial(label_scores, frame.classes_png, size_px)
        raise ModelError(
            "The model reads a drive's own class labels, and these frames have none. Use a bag "
            "from `driver-gaze convert synthetic --classes`, or name a model as the segmenter."
        )


def _flow(before: Frame, now: Frame) -> Pixels:
    if 0 < (interval_s := now.stamp_s - before.stamp_s) <= _LONGEST_FLOW_S:
        return flow_picture(before.pixels, now.pixels, interval_s)
    return np.full_like(now.pixels, 255)
