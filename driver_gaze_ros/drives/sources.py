"""Opening whatever a user has as a drive: a bag, a video, a picture or a folder of pictures."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import cv2

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.errors import InputError, SettingError
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.core.workers import prefetch
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.drive import Drive, interleave, is_bag
from driver_gaze_ros.drives.tracks import read_track
from driver_gaze_ros.drives.video import Video
from driver_gaze_ros.messages.images import decode_image

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
PICTURE_RATE_HZ = 25.0
_DATES_BEGIN_S = 1e8  # 1973: a smaller time counts from the start of the footage


def open_drive(
    path: Path,
    *,
    topics: Mapping[str, str] | None = None,
    track: Path | None = None,
    track_offset_s: float = 0.0,
    rate_hz: float | None = None,
    fov_deg: float | None = None,
    undated_start_s: float = 0.0,
) -> Drive:
    """Footage starts at a dated track's first fix, or at time 0 of an undated one, plus
    `track_offset_s`. Without a date, its first frame is stamped `undated_start_s`."""
    if not path.exists():
        raise InputError(f"There is nothing at {path}. Check the path.")
    if is_bag(path):
        if track or rate_hz:
            raise SettingError("A bag has its own fixes and stamps. Leave out --track and --fps.")
        bag = Bag(path, topics)
        bag.require_frames()
        return bag.drive()

    fixes = read_track(track) if track else []
    if fixes and fixes[0].stamp_s >= _DATES_BEGIN_S:
        start_s = fixes[0].stamp_s + track_offset_s
    else:
        start_s = undated_start_s
        fixes = [replace(f, stamp_s=start_s + f.stamp_s - track_offset_s) for f in fixes]
    count, read_frames = _footage(path)
    frames = read_frames(start_s, rate_hz)
    first = next(frames)
    camera = Camera.from_fov(first.size, fov_deg) if fov_deg else None
    return Drive(interleave(chain([first], prefetch(frames)), fixes, camera=camera), count)


def _footage(path: Path) -> tuple[int | None, Callable[[float, float | None], Iterator[Frame]]]:
    if path.is_dir():
        # Hidden files include the "._" twins that macOS leaves on memory cards.
        shown = (file for file in path.iterdir() if not file.name.startswith("."))
        files = sorted((f for f in shown if f.suffix.lower() in PICTURE_SUFFIXES), key=_by_number)
        if not files:
            raise InputError(f"{path} holds neither pictures nor a bag.")
    elif path.suffix.lower() in PICTURE_SUFFIXES:
        files = [path]
    else:
        video = Video(path)
        return video.frame_count, video.frames

    def frames(start_s: float, rate_hz: float | None) -> Iterator[Frame]:
        for index, file in enumerate(files):
            stamp_s = start_s + index / (rate_hz or PICTURE_RATE_HZ)
            yield Frame(stamp_s, decode_image(file.read_bytes(), str(file)), cv2.COLOR_BGR2RGB)

    return len(files), frames


def _by_number(file: Path) -> list[str | int]:
    """A sort key under which frame_2 comes before frame_10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file.name)]
