"""From frames and contexts to a network's inputs. Serving and training both go through here."""

import numpy as np

from driver_gaze_ros.context import Context, Pixels
from driver_gaze_ros.inference.frame import Frame
from driver_gaze_ros.inference.timeline import Timeline
from driver_gaze_ros.networks.header import Inputs

CONTEXT_MAX_AGE_S = 2.0

Sample = dict[str, np.ndarray]


class Feed:
    """Remembers what a network needs of the recent past, and nothing stamped after a frame
    reaches that frame's sample."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.context: Context | None = None  # the one that the latest sample used
        self._clip: Timeline[Pixels] = Timeline(inputs.clip_length / inputs.clip_rate_hz)
        self._contexts: Timeline[Context] = Timeline(2 * CONTEXT_MAX_AGE_S)

    @property
    def needs_context(self) -> bool:
        return self.inputs.motion or self.inputs.patch is not None

    def add_context(self, context: Context) -> None:
        self._contexts.add(context.stamp_s, context)

    def sample(self, frame: Frame, clock_offset_s: float = 0.0) -> Sample:
        """Take in a frame and give its inputs, without a batch axis.

        `clock_offset_s` is how far the camera's clock is ahead of the contexts'.
        """
        self.context = self._contexts.latest(frame.stamp_s - clock_offset_s, CONTEXT_MAX_AGE_S)
        sample: Sample = {}
        if self.inputs.frame_size:
            self._clip.add(frame.stamp_s, frame.rgb(self.inputs.frame_size))
            clip = self._clip.resample(self.inputs.clip_length, self.inputs.clip_rate_hz)
            sample["clip"] = np.stack(clip)
        if self.inputs.patch:
            sample["patch"] = self._patch()
        return sample

    def _patch(self) -> Pixels:
        shape, dtype = self.inputs.shapes()["patch"]
        if self.context is None:
            return np.zeros(shape, dtype)
        return np.array([self.context.patch, self.context.route_patch][: shape[0]])
