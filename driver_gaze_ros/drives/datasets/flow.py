"""Moving fixations along the optical flow, so that each stays on what was looked at."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping

import cv2
import numpy as np

from driver_gaze_ros.core.camera import rescale
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.frame import Frame, downsample
from driver_gaze_ros.drives.drive import Fixations

REACH = 12  # frames on each side
FLOW_SIZE = 480, 270
_NO_POINTS = np.empty((0, 2))


def with_fixations(
    frames: Iterable[Frame], points: Mapping[int, Floats]
) -> Iterator[Frame | Fixations]:
    """Each frame, after the fixations within `REACH` of it, carried to where they lie in it.

    `points` are (n, 2) in pixels, by the index of the frame in which they were measured.
    """
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flows: dict[int, Floats] = {}  # from the frame of that index to the next
    waiting: deque[tuple[int, Frame]] = deque()

    def finish(index: int, frame: Frame) -> tuple[Fixations, Frame]:
        before = after = _NO_POINTS
        for away in range(REACH, 0, -1):
            before = np.concatenate([before, points.get(index - away, _NO_POINTS)])
            before += _motion(flows.get(index - away), before, frame.size)
            after = np.concatenate([after, points.get(index + away, _NO_POINTS)])
            # The flow is known where a step begins, so look it up at a first guess of that.
            flow = flows.get(index + away - 1)
            after -= _motion(flow, after - _motion(flow, after, frame.size), frame.size)
        flows.pop(index - REACH, None)
        gathered = np.concatenate([before, points.get(index, _NO_POINTS), after])
        return Fixations(frame.stamp_s, gathered), frame

    previous = None
    for index, frame in enumerate(frames):
        grey = cv2.cvtColor(downsample(frame.pixels, FLOW_SIZE), cv2.COLOR_BGR2GRAY)
        if previous is not None:
            flows[index - 1] = estimator.calc(previous, grey, None)  # type: ignore[call-overload]
        previous = grey
        waiting.append((index, frame))
        if len(waiting) > REACH:
            yield from finish(*waiting.popleft())
    for pending in waiting:
        yield from finish(*pending)


def _motion(flow: Floats | None, points: Floats, size: tuple[int, int]) -> Floats | float:
    """The flow under points (n, 2), in their pixels. Outside the picture, nothing moves."""
    if flow is None or not len(points):
        return 0.0
    cell_px = np.divide(size, FLOW_SIZE)
    cells = rescale(points, size, FLOW_SIZE).astype(np.float32)
    return cv2.remap(flow, cells[None], None, cv2.INTER_LINEAR)[0] * cell_px  # type: ignore[call-overload]
