"""Predicted and measured gaze side by side, over the whole drive and by manoeuvre."""

from dataclasses import dataclass

import cv2
import numpy as np

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.frame import FrameInfo
from driver_gaze_ros.drives.gaussians import truth_map
from driver_gaze_ros.drives.truth import SIGMA_OF_WIDTH
from driver_gaze_ros.report.drawing import svg_path
from driver_gaze_ros.report.drive_log import GRID, DriveLog, Rows, mean_of
from driver_gaze_ros.report.manoeuvres import Manoeuvre
from driver_gaze_ros.report.snapshots import glowing

OUTLINED_SHARE = 0.8
OUTLINE_SIZE = 960, 540
_SHORTEST_S = 1.0
_MAX_SAMPLES = 20_000


@dataclass(frozen=True)
class Pair:
    """`outline` is a path, spanning `OUTLINE_SIZE`, around `OUTLINED_SHARE` of the prediction."""

    title: str
    duration_s: float
    attentiveness: float | None
    predicted: str
    measured: str | None
    outline: str


def compare(journal: DriveLog) -> list[Pair]:
    """The whole drive, and then each manoeuvre if there are several."""
    everything = np.sum(list(journal.predicted.values()), axis=0)
    whole = _pair("the whole drive", journal.rows, everything, journal.first)
    parts = [
        _pair(kind.value, journal.rows_while(kind), journal.predicted[kind], journal.first)
        for kind in Manoeuvre
        if kind in journal.predicted and kind is not Manoeuvre.UNKNOWN
    ]
    parts = [part for part in parts if part.duration_s >= _SHORTEST_S]
    return [whole, *parts] if len(parts) > 1 else [whole]


def _pair(title: str, rows: Rows, sums: Floats, canvas: FrameInfo) -> Pair:
    """Where there is gaze, both pictures are of the frames that have it."""
    seen = rows[np.isfinite(rows["gaze_x"])]
    seen = seen[:: len(seen) // _MAX_SAMPLES + 1]
    predicted, measured = sums[0], None
    if len(seen) and sums[1].any():
        pixels = np.column_stack([seen["gaze_x"], seen["gaze_y"]]).clip(0, 1) * canvas.size - 0.5
        density = truth_map(pixels, canvas.size, SIGMA_OF_WIDTH * canvas.size[0], GRID)
        predicted, measured = sums[1], glowing(density, canvas)
    return Pair(
        title=title,
        duration_s=float(rows["weight_s"].sum()),
        attentiveness=mean_of(rows, "attentiveness"),
        predicted=glowing(predicted, canvas),
        measured=measured,
        outline=_outline(predicted),
    )


def _outline(density: Floats) -> str:
    falling = np.sort(density, axis=None)[::-1]
    level = falling[falling.cumsum().searchsorted(OUTLINED_SHARE * falling.sum())]
    inside = cv2.resize(density, OUTLINE_SIZE, interpolation=cv2.INTER_CUBIC) >= level
    contours, _ = cv2.findContours(inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return svg_path((contour[::10, 0] for contour in contours), closed=True)
