"""A user's own detections: reading their classes and ids, and matching them to frames by stamp."""

import math
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from driver_gaze_ros.core.errors import Fault, SettingError
from driver_gaze_ros.core.objects import CLASS_NAMES, PERSON, VEHICLE, Detection, DetectionArray
from driver_gaze_ros.inference.objects import NO_ID, Detections
from driver_gaze_ros.inference.tracking import RESTART_AFTER_S, ObjectTracker

WAIT_S = 0.3
MAX_DETECTIONS = 200  # in a frame; those with the highest scores are kept
SAME_STAMP_S = 1e-3  # some pipelines round the stamps that they pass on

_MAX_AGE_S = 0.55  # of detections that are carried on to a later frame
_SILENT_AFTER_S = 1.0
_MAX_WAITING_MESSAGES = 1000
_SUSPECT_AFTER = 100  # detections, of which none could be used

# The numbers are COCO's 80 classes counted from 0, as YOLO has them.
_PEOPLE = "0 person people pedestrian human rider cyclist bicyclist motorcyclist person_sitting"
_VEHICLES = (
    "1 2 3 5 6 7 vehicle car van truck bus trailer train tram bicycle bike motorcycle motorbike"
)
_USUAL_CLASSES = dict.fromkeys(_PEOPLE.split(), PERSON) | dict.fromkeys(_VEHICLES.split(), VEHICLE)

NO_DETECTIONS = Fault(
    "no_detections",
    "No detections came in time for the frame, so it has no objects. Check that the detector runs, "
    "and gives each result its image's stamp. If it is slow, raise detections_wait_s.",
)
UNUSABLE_DETECTIONS = Fault(
    "unusable_detections",
    "None of the detections so far is a person or vehicle with a box in the frame's pixels. If the "
    "detector has class names or ids of its own, set detection_classes.",
)


def parse_classes(text: str) -> dict[str, int]:
    """The index in `CLASS_NAMES` for each of a detector's classes, from `1=person, 3=vehicle`."""
    classes = {}
    for pair in filter(str.strip, text.split(",")):
        theirs, _, ours = (_text(part).casefold() for part in pair.rpartition("="))
        if not theirs or ours not in CLASS_NAMES:
            raise SettingError(
                f"Write the detection classes as in '1=person, 3=vehicle', not as '{pair.strip()}'."
            )
        classes[theirs] = CLASS_NAMES.index(ours)
    return classes or _USUAL_CLASSES


class ExternalDetections:
    """Keeps a detector's messages until their frames' turn, and tracks the objects in them.

    Detections come after their frame, so a frame waits for them, for at most `wait_s`. One that
    the detector skipped, or was too late for, gets the boxes before it, moved on by their velocity.
    """

    def __init__(self, classes: Mapping[str, int], wait_s: float = WAIT_S) -> None:
        self.classes, self.wait_s = classes, wait_s
        self._tracker = ObjectTracker(external=True)
        self._waiting: deque[DetectionArray] = deque(maxlen=_MAX_WAITING_MESSAGES)
        self._last_arrival_s: float | None = None
        self._frame_s = self._tracked_s = -math.inf
        self._offered = self._used = 0

    def add(self, message: DetectionArray, arrival_s: float) -> None:
        self._waiting.append(message)
        self._last_arrival_s = arrival_s

    def are_awaited(self, stamp_s: float, arrival_s: float, now_s: float) -> bool:
        """Whether the frame with this stamp and arrival time should wait longer."""
        if self._last_arrival_s is None:
            self._last_arrival_s = arrival_s
        is_silent = abs(arrival_s - self._last_arrival_s) > max(_SILENT_AFTER_S, self.wait_s)
        # Stamps that lie far ahead are from before a bag looped, or from another clock.
        has_caught_up = any(
            -SAME_STAMP_S <= message.stamp_s - stamp_s <= RESTART_AFTER_S
            for message in self._waiting
        )
        return not (has_caught_up or is_silent) and abs(now_s - arrival_s) < self.wait_s

    def at(self, stamp_s: float, size: tuple[int, int]) -> tuple[Detections | None, Fault | None]:
        """The tracked objects in the next frame, from no detections that are stamped after it."""
        if stamp_s <= self._frame_s:  # the stream has restarted
            self._tracked_s = -math.inf
            near = [m for m in self._waiting if abs(m.stamp_s - stamp_s) <= RESTART_AFTER_S]
            self._waiting = deque(near, _MAX_WAITING_MESSAGES)
        self._frame_s = stamp_s
        for message in sorted(self._waiting, key=lambda message: message.stamp_s):
            if self._tracked_s < message.stamp_s <= stamp_s + SAME_STAMP_S:
                self._waiting.remove(message)
                self._tracked_s = message.stamp_s
                self._tracker.update(message.stamp_s, self._read(message.detections, size))
        if stamp_s - self._tracked_s > _MAX_AGE_S:
            return None, NO_DETECTIONS
        is_unusable = self._offered >= _SUSPECT_AFTER and not self._used
        return self._tracker.at(stamp_s), UNUSABLE_DETECTIONS if is_unusable else None

    def _read(self, detections: tuple[Detection, ...], size: tuple[int, int]) -> Detections:
        found = _to_boxes(detections, self.classes, size)
        self._offered += len(detections)
        self._used += len(found.boxes)
        return found


def _to_boxes(
    detections: Iterable[Detection], classes: Mapping[str, int], size: tuple[int, int]
) -> Detections:
    """The people and vehicles that have a box of over a pixel inside the frame."""
    named = ((classes.get(_text(each.class_id).casefold()), each) for each in detections)
    known = [(index, each) for index, each in named if index is not None]
    indices = np.array([index for index, _ in known], int)
    values = np.reshape([each[1:6] for _, each in known], (-1, 5)).astype(float)
    values[~np.isfinite(values).all(1)] = 0
    centres, halves = (values[:, :2] + 0.5) / size, values[:, 2:4] / 2 / size
    boxes = np.hstack([centres - halves, centres + halves]).clip(0, 1)
    scores = np.where(values[:, 4] == 0, 1.0, values[:, 4])  # some trackers leave it unset

    ids = [_to_id(each) for _, each in known]
    counts = Counter(ids)  # an id that several boxes share is a placeholder
    ids = [each if counts[each] == 1 else NO_ID for each in ids]
    found = Detections(indices, scores, boxes, np.array(ids, int))
    found = found.where(((boxes[:, 2:] - boxes[:, :2]) * size > 1).all(1))
    return found.where(np.sort(np.argsort(-found.scores, kind="stable")[:MAX_DETECTIONS]))


def _to_id(detection: Detection) -> int:
    """A whole number that fits 32 bits stays as it is. Any other id becomes its CRC-32."""
    text = "" if detection.id is None else _text(detection.id)
    # Detectors that do not track leave it empty, or put -1 or the class there.
    if text in ("", "-1") or (text.casefold() in _USUAL_CLASSES and not text.isdecimal()):
        return NO_ID
    if re.fullmatch(r"[0-9]{1,10}", text) and int(text) < 1 << 32:
        return int(text)
    return zlib.crc32(text.encode())


def _text(value: Any) -> str:
    """2, 2.0 and "2.0" are all "2": detectors keep their classes and ids in arrays of floats."""
    text = str(value.item() if hasattr(value, "item") else value).strip()
    return re.sub(r"^(-?\d+)\.0*$", r"\1", text)
