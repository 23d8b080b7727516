"""A data set's ground truth as a bag holds it: action labels, fixations and maps."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from driver_gaze_ros.core.camera import rescale
from driver_gaze_ros.core.context import Floats, Pixels
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import Frame, at_most, downsample
from driver_gaze_ros.drives.drive import Fixations, Labels, TruthMap

ACCELERATING_MPS2 = 0.4
STOPPED_KMH = 1.0
CLIP_FRAMES = 16  # a sample is left out while its clip holds a U-turn or reversing
APPROACH_FRAMES = 30  # of a crossing whose first frame is not given
_COLUMNS = ("frame", "speed", "acc", "lat action", "context")
_CROSSINGS = {"enter_roundabout": "roundabout", "exit_roundabout": "roundabout", "merge": "highway"}

WINDOW_FRAMES = 12  # frames on each side
FLOW_SIZE = 480, 270
_NO_POINTS = np.empty((0, 2))

TRUTH_WIDTH = 480  # the maps are smooth: SCOUT's σ is still 15 pixels here


def read_labels(path: Path, kmh_per_unit: float = 1.0) -> dict[int, dict[str, str]]:
    """The labels of each frame, by the frame numbers of a sheet of SCOUT's `vehicle_data`.

    Its positions and speeds were smoothed non-causally, so only labels are taken from it.
    """
    try:
        book = CalamineWorkbook.from_path(path)
        header, *rows = book.get_sheet_by_index(0).to_python()
        header = [str(cell).strip().lower() for cell in header]
        if missing := [name for name in _COLUMNS if name not in header]:
            raise ValueError(f"it has no column '{missing[0]}'")
        if not any(map(any, rows)):
            raise ValueError("it has no rows")
        columns = [header.index(name) for name in _COLUMNS]
        return _label_frames(
            [[str(row[i]) for i in columns] for row in rows if any(row)], kmh_per_unit
        )
    except (CalamineError, OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Use SCOUT's file as it comes.") from None


def label_changes(labels: Iterable[Labels]) -> Iterator[Labels]:
    """Only those that differ from the ones before."""
    last: dict[str, str] = {}
    for item in labels:
        if item.values != last:
            yield item
        last = item.values


def _label_frames(rows: list[list[str]], kmh_per_unit: float) -> dict[int, dict[str, str]]:
    labels: dict[int, dict[str, str]] = {}
    left_out, left_out_until, previous_crossing = "no", -1, -1
    for number, speed, acceleration, lateral, context in rows:
        frame, lateral = int(float(number)), _snake_case(lateral)
        if lateral in ("u_turn", "reverse"):
            left_out, left_out_until = lateral, frame + CLIP_FRAMES
        if lateral in ("", "drive_straight", "reverse"):
            lateral = "none"
        longitudinal = _longitudinal(
            float(speed or "nan") * kmh_per_unit, float(acceleration or "nan")
        )
        labels[frame] = {
            "action": _action(longitudinal, lateral),
            "longitudinal": longitudinal,
            "lateral": lateral,
            "crossing": "none",
            "priority": "none",
            "left_out": left_out if frame < left_out_until else "no",
        }
        if context.strip():
            if ";" not in context:
                raise ValueError(f"frame {frame} has the context {context!r}, without a priority")
            kind, priority, *rest = map(_snake_case, context.split(";"))
            crossing = {"crossing": _CROSSINGS.get(kind, kind), "priority": priority}
            start = int(rest[0]) if rest and rest[0] else frame - APPROACH_FRAMES + 1
            # Where two approaches overlap, a frame belongs to the crossing that comes first.
            for earlier in labels.keys() & range(max(start, previous_crossing + 1), frame + 1):
                labels[earlier] |= crossing
            previous_crossing = frame
    return labels


def _longitudinal(speed_kmh: float, acceleration_mps2: float) -> str:
    if abs(acceleration_mps2) > ACCELERATING_MPS2:
        return "accelerate" if acceleration_mps2 > 0 else "decelerate"
    return "stopped" if speed_kmh < STOPPED_KMH else "maintain"


def _action(longitudinal: str, lateral: str) -> str:
    """One of the six columns of the SCOUT+ paper's tables."""
    if lateral == "none" or longitudinal == "stopped":
        return longitudinal
    return "lateral" if longitudinal == "maintain" else "lateral_longitudinal"


def _snake_case(text: str) -> str:
    return "_".join(text.lower().replace("-", " ").split())


def with_fixations(
    frames: Iterable[Frame], points: Mapping[int, Floats]
) -> Iterator[Frame | Fixations]:
    """Each frame, after the fixations within `WINDOW_FRAMES` of it, moved along the optical flow
    so that each stays on what was looked at.

    `points` are (n, 2) in pixels, by the index of the frame in which they were measured.
    """
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flows: dict[int, Floats] = {}  # from the frame of that index to the next
    waiting: deque[tuple[int, Frame]] = deque()

    def finish(index: int, frame: Frame) -> tuple[Fixations, Frame]:
        before = after = _NO_POINTS
        for distance in range(WINDOW_FRAMES, 0, -1):
            before = np.concatenate([before, points.get(index - distance, _NO_POINTS)])
            before += _flow_at(flows.get(index - distance), before, frame.size)
            after = np.concatenate([after, points.get(index + distance, _NO_POINTS)])
            # The flow is known where a step begins, so look it up at a first guess of that.
            flow = flows.get(index + distance - 1)
            after -= _flow_at(flow, after - _flow_at(flow, after, frame.size), frame.size)
        flows.pop(index - WINDOW_FRAMES, None)
        gathered = np.concatenate([before, points.get(index, _NO_POINTS), after])
        return Fixations(frame.stamp_s, gathered), frame

    previous = None
    for index, frame in enumerate(frames):
        grey = cv2.cvtColor(downsample(frame.pixels, FLOW_SIZE), cv2.COLOR_BGR2GRAY)
        if previous is not None:
            flows[index - 1] = estimator.calc(previous, grey, None)  # type: ignore[call-overload]
        previous = grey
        waiting.append((index, frame))
        if len(waiting) > WINDOW_FRAMES:
            yield from finish(*waiting.popleft())
    for pending in waiting:
        yield from finish(*pending)


def _flow_at(flow: Floats | None, points: Floats, size: tuple[int, int]) -> Floats | float:
    """The flow under points (n, 2), in their pixels. Outside the image, nothing moves."""
    if flow is None or not len(points):
        return 0.0
    cell_px = np.divide(size, FLOW_SIZE)
    cells = rescale(points, size, FLOW_SIZE).astype(np.float32)
    return cv2.remap(flow, cells[None], None, cv2.INTER_LINEAR)[0] * cell_px  # type: ignore[call-overload]


def to_truth_map(stamp_s: float, bgr: Pixels) -> TruthMap:
    small = downsample(bgr, at_most((bgr.shape[1], bgr.shape[0]), TRUTH_WIDTH))
    _, png = cv2.imencode(".png", cv2.cvtColor(small, cv2.COLOR_BGR2GRAY))
    return TruthMap(stamp_s, np.asarray(png, np.uint8).ravel())
