"""One moment as a picture: the prediction over the frame, and where the eyes had just been."""

from collections import Counter, deque
from dataclasses import dataclass

import cv2
import numpy as np

from driver_gaze_ros.core.camera import Camera, rescale
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.frame import Frame, FrameInfo, at_most
from driver_gaze_ros.core.gaze import Gaze, GazeCode, on_scene
from driver_gaze_ros.inference.drawing import heat_image, overlay_image
from driver_gaze_ros.inference.points import find_peaks
from driver_gaze_ros.monitor.state import Alarm
from driver_gaze_ros.report.html import data_url

WIDTH_PX = 640
RECENT_S = 2.0
_PATH_POINTS = 25
_JPEG_QUALITY = 72
_NO_PEAKS = np.empty((0, 3))


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Places are percentages of the picture's width and height, held to its edges."""

    src: str
    path: Floats  # (N, 2): the recent gaze, oldest first
    region: Floats | None  # (2,): the centre of a missed region
    eyes: GazeCode | None  # what they mostly did
    offset_deg: Floats | None  # (2,): how far right of and below the prediction they were


class RecentGaze:
    def __init__(self) -> None:
        self._samples: deque[Gaze] = deque(maxlen=1000)

    def add(self, gaze: Gaze | None) -> None:
        if gaze and not (self._samples and self._samples[-1].stamp_s == gaze.stamp_s):
            self._samples.append(gaze)

    def before(self, stamp_s: float) -> list[Gaze]:
        return [gaze for gaze in self._samples if 0 <= stamp_s - gaze.stamp_s <= RECENT_S]


def take_snapshot(
    frame: Frame | FrameInfo,
    density: Floats,
    camera: Camera,
    history: RecentGaze,
    alarm: Alarm | None = None,
) -> Snapshot:
    recent, region = history.before(frame.stamp_s), alarm.pixel if alarm else None
    looks = Counter(gaze.code for gaze in recent if gaze.code <= GazeCode.CABIN)
    pixels = np.array([(gaze.u, gaze.v) for gaze in recent if on_scene(gaze)]).reshape(-1, 2)
    offset_deg = None
    if len(pixels):
        target = region or find_peaks(density, frame.size, 1)[0, :2]
        gaze_rad, target_rad = camera.angles(np.array([np.median(pixels, axis=0), target]))
        offset_deg = np.degrees(gaze_rad - target_rad)
    stride = len(pixels) // _PATH_POINTS + 1
    return Snapshot(
        src=glowing(density, frame),
        path=_percent(pixels[::-stride][::-1], frame.size),
        region=_percent(np.array(region), frame.size) if region else None,
        eyes=GazeCode(looks.most_common(1)[0][0]) if looks else None,
        offset_deg=offset_deg,
    )


def glowing(density: Floats, frame: Frame | FrameInfo) -> str:
    """The `src` of the density over the frame, or alone if the frame has no pixels."""
    if isinstance(frame, Frame):
        picture = overlay_image(frame, density, _NO_PEAKS, WIDTH_PX)
    else:
        picture = heat_image(density, at_most(frame.size, WIDTH_PX))
    _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return data_url("image/jpeg", jpeg.tobytes())


def _percent(pixels: Floats, size: tuple[int, int]) -> Floats:
    return (rescale(pixels, size, (100, 100)) + 0.5).clip(0, 100)
