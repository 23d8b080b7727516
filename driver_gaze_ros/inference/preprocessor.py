"""From frames and contexts to a network's inputs. Serving and training both go through here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from driver_gaze_ros.core.camera import Camera, CameraConfig
from driver_gaze_ros.core.context import Context, Floats
from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.core.frame import Frame, FrameInfo
from driver_gaze_ros.core.timing import StampedBuffer
from driver_gaze_ros.inference.backends import Backend, Outputs, Sample
from driver_gaze_ros.inference.bearings import StraightAhead, cell_angles
from driver_gaze_ros.inference.camera_health import CameraHealth, CameraStatus, blind_density
from driver_gaze_ros.inference.clip import ClipBuffer
from driver_gaze_ros.inference.points import find_peaks
from driver_gaze_ros.networks.header import MOTION_RATE_HZ, MOTION_STEPS, Inputs

CONTEXT_MAX_AGE_S = 2.0


@dataclass(frozen=True)
class FrameState:
    """What was known when a frame came."""

    camera: Camera
    context: Context | None
    sight: CameraStatus = CameraStatus.CLEAR


class Preprocessor:
    """Remembers what a network needs of the recent past. Nothing stamped after a frame reaches
    that frame's sample. Clips are kept, and any segmenter runs, on the `backend`'s device."""

    def __init__(
        self,
        inputs: Inputs,
        rig: CameraConfig | None = None,
        backend: Backend | None = None,
    ) -> None:
        self.inputs, self.rig = inputs, rig or CameraConfig()
        self.calibration: Camera | None = None
        self.straight_ahead = StraightAhead()
        self._reel = ClipBuffer(inputs, backend)
        self._watch = CameraHealth()
        self._shapes = {n: s for n, s in inputs.shapes().items() if n not in self._reel.names}
        self._contexts: StampedBuffer[Context] = StampedBuffer(
            MOTION_STEPS / MOTION_RATE_HZ + 2 * CONTEXT_MAX_AGE_S
        )

    def add_context(self, context: Context) -> None:
        self._contexts.add(context.stamp_s, context)

    def add_frame(self, frame: Frame | FrameInfo, clock_offset_s: float = 0.0) -> FrameState:
        """`clock_offset_s` is how far the camera's clock is ahead of the contexts'."""
        context = self._contexts.latest(frame.stamp_s - clock_offset_s, CONTEXT_MAX_AGE_S)
        camera = self.rig.camera(frame.size, self.calibration)
        if not self.inputs.needs_frames:
            return FrameState(camera, context)
        if isinstance(frame, FrameInfo):
            raise ModelError("The model needs camera frames. Use a drive with video.")
        self._reel.add(frame, context)
        return FrameState(camera, context, self._watch.see(frame, context))

    def sample(self, view: FrameState) -> Sample:
        """The inputs for the frame just added, without a batch axis."""
        return self.promise(view)()

    def promise(self, view: FrameState) -> Callable[[], Sample]:
        """`sample` with its slow parts put off: to be called later, on any one thread, or never."""
        sample = {name: np.zeros(shape, dtype) for name, (shape, dtype) in self._shapes.items()}
        if view.context:
            self._fill_context(sample, view.context)
        if grid := self.inputs.bearings_grid:
            sample["bearings"][:] = cell_angles(view.camera, grid) - self._ahead(view.camera)
            if self.rig.left_hand_traffic:
                _mirror(sample)
        clips = self._reel.promise()
        return lambda: sample | clips()

    def conclude(self, view: FrameState, outputs: Outputs) -> Outputs:
        """The answer for a view: the network's, unless it cannot have seen the road."""
        if view.sight.blind:
            shape = outputs["density"].shape
            return {"density": blind_density(view.camera, self._ahead(view.camera), shape)}
        self._learn(view, outputs)
        return outputs

    def _learn(self, view: FrameState, outputs: Outputs) -> None:
        """Let the scene expert, if the network has one, show where straight ahead is."""
        if view.context and "scene" in outputs and not self.rig.straight_ahead:
            self.straight_ahead.observe(
                view.context,
                lambda: view.camera.angles(
                    find_peaks(outputs["scene"], view.camera.size, 1)[:, :2]
                )[0],
            )

    def _ahead(self, camera: Camera) -> Floats:
        if self.rig.straight_ahead:
            return camera.angles(np.multiply([self.rig.straight_ahead], camera.size) - 0.5)[0]
        return self.straight_ahead.angles

    def _fill_context(self, sample: Sample, context: Context) -> None:
        if "patch" in sample:
            for channel, drawn in zip(
                sample["patch"], (context.patch, context.route_patch), strict=False
            ):
                channel[:] = 0 if drawn is None else drawn
        if "motion" in sample:
            for back, row in enumerate(sample["motion"][::-1]):
                # The slack keeps rounding from choosing the context before the one meant.
                then_s = context.stamp_s - max(back / MOTION_RATE_HZ - 1e-3, 0)
                if then := self._contexts.latest(then_s, CONTEXT_MAX_AGE_S):
                    row[:] = 1, then.speed_mps, then.yaw_rad, then.yaw_rate_radps
        if "road" in sample:
            _fill_rows(sample["road"], context.road_ahead)
            _fill_rows(sample["junctions"], context.junctions[:, 2:])


def _fill_rows(table: np.ndarray, rows: Floats) -> None:
    rows = rows[: len(table)]
    table[: len(rows), 0], table[: len(rows), 1:] = 1, rows


def _mirror(sample: Sample) -> None:
    """Swap left and right in all but the picture: in a mirror, left-hand traffic keeps right."""
    sample["bearings"][..., 0] *= -1
    if "motion" in sample:
        sample["motion"][:, 2:] *= -1
    if "road" in sample:
        sample["road"][:, 2] *= -1
        sample["junctions"][:, 2:] = sample["junctions"][:, :1:-1].copy()
