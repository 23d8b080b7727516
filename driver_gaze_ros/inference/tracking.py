"""Following people and vehicles from frame to frame, so that each keeps its id."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.inference.objects import MIN_SCORES, NO_ID, Detections, are_confident

RESTART_AFTER_S = 2.5  # frames that are farther apart than this have nothing in common

_CONFIRM_S = 0.06  # how long a new object must last: two frames at 10 Hz, and five at 60
_SLOW_INTERVAL_S = 0.25  # with frames farther apart, waiting for a second one costs too much
_REMEMBER_S = 0.61  # how long a missed object can get its id back
_BRIDGE_S = 0.31  # how long it is still reported, where its motion leads
_FADE_S = 0.5  # the time constant with which its score falls meanwhile
_STAY_FACTOR = 0.75  # of the score that gets an object reported, to keep it so
_EDGE = 0.02  # an object that is missed this near the frame's side has left it
_SMOOTHING_S = 0.15  # the time constant of velocities and scores
# How fast a box may stray from its predicted place, in frames' widths or heights a second: before
# its velocity is known, as in a tight turn, and after.
_STRAY_RATES = (0.7, 0.15)
_MAX_LOG_HEIGHT_RATIO = 0.6
_FIRST_ID_BESIDE_USERS = 1 << 31


def match_nearest(distances: Floats, ranks: np.ndarray) -> dict[int, int]:
    """The row for each column that gets one, among the pairs whose distance is under 1.

    Pairs are chosen greedily: by their rank, which is broadcast to (rows, columns), then nearest.
    """
    rows, columns = np.nonzero(distances < 1)
    order = np.argsort((distances + ranks)[rows, columns], kind="stable")
    row_of: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if column not in row_of and row not in taken:
            row_of[column] = row
            taken.add(row)
    return row_of


@dataclass(eq=False)
class _Track:
    """`box` is as in `Detections`, at `seen_s`. `velocity` is its centre's, per second."""

    class_index: int
    box: Floats
    score: float
    first_s: float
    seen_s: float
    confirmed: bool
    id: int
    has_users_id: bool
    velocity: Floats = field(default_factory=lambda: np.zeros(2))

    def box_at(self, stamp_s: float) -> Floats:
        return (self.box.reshape(2, 2) + (stamp_s - self.seen_s) * self.velocity).ravel()

    def move(self, stamp_s: float, box: Floats, score: float, *, smooth_score: bool) -> None:
        interval_s = stamp_s - self.seen_s
        gain = 1 - math.exp(-interval_s / _SMOOTHING_S)
        error = box - self.box_at(stamp_s)
        self.velocity += gain * (error[:2] + error[2:]) / 2 / interval_s
        self.score = self.score + gain * (score - self.score) if smooth_score else score
        self.box, self.seen_s = box, stamp_s
        self.confirmed |= stamp_s - self.first_s >= _CONFIRM_S


class ObjectTracker:
    """Matches each frame's boxes to where the earlier ones have moved, at constant velocity.

    As in ByteTrack, a weak detection keeps an object alive, but only a confident one gets it an
    id. An `external` detector has set its own threshold, so all of its boxes count at once. If it
    gives ids, it is left to bridge its own misses.
    """

    def __init__(self, *, external: bool = False) -> None:
        self.stamp_s = -math.inf  # of the latest detections
        self._external = external
        self._detector_tracks = False
        self._tracks: list[_Track] = []
        self._next_id = 1

    def update(self, stamp_s: float, detections: Detections) -> None:
        interval_s, self.stamp_s = stamp_s - self.stamp_s, stamp_s
        is_first = not 0 < interval_s <= RESTART_AFTER_S
        if is_first:
            self._tracks = []
        at_once = self._external or is_first or interval_s > _SLOW_INTERVAL_S
        ids = np.full(len(detections.boxes), NO_ID) if detections.ids is None else detections.ids
        if (ids != NO_ID).any() and not self._detector_tracks:
            self._detector_tracks, self._tracks = True, []
            self._next_id = _FIRST_ID_BESIDE_USERS

        matches = self._match(detections, ids)
        for index, box in enumerate(detections.boxes):
            class_index, score = int(detections.classes[index]), float(detections.scores[index])
            if index in matches:
                self._tracks[matches[index]].move(
                    stamp_s, box, score, smooth_score=not self._external
                )
            else:
                id = int(ids[index])
                track = _Track(class_index, box, score, stamp_s, stamp_s, at_once, id, id != NO_ID)
                self._tracks.append(track)
        self._tracks = [
            track
            for track in self._tracks
            if stamp_s - track.seen_s <= (_CONFIRM_S if track.id == NO_ID else _REMEMBER_S)
        ]
        self._assign_ids()

    def at(self, stamp_s: float) -> Detections:
        """The confirmed tracks, moved on to a time that is not before the latest detections."""
        tracks = [track for track in self._tracks if self._shows(track)]
        found = _as_detections(tracks, stamp_s)
        if not self._external:
            missed_s = self.stamp_s - np.array([track.seen_s for track in tracks])
            scores = found.scores * np.exp(-missed_s / _FADE_S)
            stays = scores >= _STAY_FACTOR * MIN_SCORES[found.classes]
            ids = np.array([track.id for track in tracks], int)
            found = replace(found, scores=scores, ids=np.where(stays, ids, NO_ID))
        return replace(found, boxes=found.boxes.clip(0, 1)).where(_is_inside(found.boxes))

    def _shows(self, track: _Track) -> bool:
        is_at_side = min(track.box[0], 1 - track.box[2]) < _EDGE
        # What was seen only briefly may have been nothing, so it is bridged only as briefly.
        bridge_s = min(_BRIDGE_S, track.seen_s - track.first_s)
        if is_at_side or self._detector_tracks:
            bridge_s = 0
        return track.confirmed and self.stamp_s - track.seen_s <= bridge_s

    def _match(self, detections: Detections, ids: np.ndarray) -> dict[int, int]:
        """The index of the track for each detection that has one."""
        tracks = _as_detections(self._tracks, self.stamp_s)
        assert tracks.ids is not None
        times_s = np.reshape([(track.first_s, track.seen_s) for track in self._tracks], (-1, 2))
        rates = np.interp(times_s[:, 1] - times_s[:, 0], (0, 2 * _SMOOTHING_S), _STRAY_RATES)
        stray = rates * np.minimum(self.stamp_s - times_s[:, 1], _BRIDGE_S)
        distances = _distances(tracks.boxes, detections.boxes, stray)
        if self._detector_tracks:
            has_users_id = np.array([track.has_users_id for track in self._tracks], bool)
            distances[has_users_id[:, None] | (ids != NO_ID)] = np.inf
            distances[tracks.ids[:, None] == ids] = 0
        distances[tracks.classes[:, None] != detections.classes] = np.inf
        ranks = 2 * (tracks.ids[:, None] == NO_ID) + ~are_confident(detections)
        return match_nearest(distances, ranks)

    def _assign_ids(self) -> None:
        new = [track for track in self._tracks if track.confirmed and track.id == NO_ID]
        confident = are_confident(_as_detections(new, self.stamp_s))
        for track, is_confident in zip(new, confident, strict=True):
            if is_confident or self._external:
                track.id, self._next_id = self._next_id, self._next_id + 1


def _as_detections(tracks: list[_Track], stamp_s: float) -> Detections:
    return Detections(
        np.array([track.class_index for track in tracks], int),
        np.array([track.score for track in tracks]),
        np.reshape([track.box_at(stamp_s) for track in tracks], (-1, 4)),
        np.array([track.id for track in tracks], int),
    )


def _distances(predicted: Floats, found: Floats, stray: Floats) -> Floats:
    """(N, M) between boxes (N, 4) and (M, 4), where 1 is too far to be the same object.

    Overlap would not do: at 10 Hz, a pedestrian can move by more than their width.
    """
    predicted = predicted[:, None]
    sizes, found_sizes = predicted[..., 2:] - predicted[..., :2], found[:, 2:] - found[:, :2]
    shifts = (predicted[..., :2] + predicted[..., 2:] - found[:, :2] - found[:, 2:]) / 2
    reach = 0.6 * np.maximum(sizes, found_sizes) + stray[:, None, None] + 0.01
    growth = np.log(found_sizes[:, 1] / sizes[..., 1]) / _MAX_LOG_HEIGHT_RATIO
    return np.sqrt(((shifts / reach) ** 2).sum(2) + growth**2)


def _is_inside(boxes: Floats) -> np.ndarray:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return np.abs(centres - 0.5).max(1) < 0.5
