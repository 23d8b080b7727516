"""What `predict` leaves in its folder."""

import csv
from collections.abc import Iterable
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np

from driver_gaze_ros.core.frame import Frame, FrameInfo, at_most
from driver_gaze_ros.drives.video import VideoWriter
from driver_gaze_ros.inference.backends import Outputs
from driver_gaze_ros.inference.drawing import SALIENCY_WIDTH_PX, overlay_image, saliency_image
from driver_gaze_ros.inference.points import MAX_POINTS, find_glimpses, find_peaks
from driver_gaze_ros.inference.preprocessor import FrameState

_POINT_COLUMNS = [
    f"{name}{rank if rank > 1 else ''}"
    for rank in range(1, MAX_POINTS + 1)
    for name in ("u", "v", "weight")
]
_RA_COLUMNS = ("ra_u", "ra_v")


def write_results(
    answers: Iterable[tuple[Frame | FrameInfo, FrameState, Outputs]],
    folder: Path,
    *,
    save_maps: bool,
) -> None:
    """Write `attention.csv`, `overlay.mp4` (`overlay.png` for a lone picture) and `maps/`."""
    answers = iter(answers)
    opening = list(islice(answers, 2))
    (folder / "maps" if save_maps else folder).mkdir(parents=True)
    with (
        (folder / "attention.csv").open("w", newline="") as file,
        closing(VideoWriter(folder / "overlay.mp4")) as video,
    ):
        pointed = any("point" in outputs for *_, outputs in opening)
        table = csv.DictWriter(file, ["frame", "time", *_POINT_COLUMNS, *_RA_COLUMNS * pointed])
        table.writeheader()
        for index, (frame, _, outputs) in enumerate(chain(opening, answers)):
            density = outputs["density"]
            peaks = find_peaks(density, frame.size)
            cells = (f"{x:.{n}f}" for peak in peaks for x, n in zip(peak, (1, 1, 3), strict=True))
            points = dict(zip(_POINT_COLUMNS, cells, strict=False))
            if len(trail := find_glimpses(outputs, frame.size)):
                points |= zip(_RA_COLUMNS, (f"{x:.1f}" for x in trail[-1, :2]), strict=True)
            table.writerow({"frame": index, "time": f"{frame.stamp_s:.6f}", **points})
            if isinstance(frame, FrameInfo):  # a drive without video is drawn on grey
                frame = Frame(frame.stamp_s, np.full((*frame.size[::-1], 3), 64, np.uint8))
            overlay = overlay_image(frame, density, peaks, trail=trail)
            if len(opening) == 1:
                _write_png(folder / "overlay.png", overlay)
            else:
                video.write(overlay, frame.stamp_s)
            if save_maps:
                grey = saliency_image(density, at_most(frame.size, SALIENCY_WIDTH_PX), np.uint16)
                _write_png(folder / "maps" / f"{index:06d}.png", grey)


def _write_png(path: Path, picture: np.ndarray) -> None:
    # cv2.imwrite would report a full disk only by returning False.
    path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
