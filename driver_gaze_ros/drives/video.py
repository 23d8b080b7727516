"""Video files, in and out."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from driver_gaze_ros.core.context import Pixels
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import Frame, downsample
from driver_gaze_ros.core.limits import MAX_IMAGE_PIXELS, check_image_size

logger = logging.getLogger(__name__)

_SMALL_ENOUGH = {"max_pixels": str(MAX_IMAGE_PIXELS)}  # FFmpeg checks it before each decoding
# Cameras write titles in any encoding, which PyAV refuses unasked before version 19.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_SLACK_S = 0.5  # by which a whole video may end before its file says


class Video:
    """A video's frames, upright and stamped as the file times them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as container:
            stream = container.streams.video[0]
            self.frame_count = stream.frames or None
            self.rate_hz = float(stream.average_rate or stream.guessed_rate or 25)

    def frames(
        self,
        start_s: float = 0.0,
        rate_hz: float | None = None,
        size: tuple[int, int] | None = None,
        stride: int = 1,
    ) -> Iterator[Frame]:
        """Every `stride`th, from `start_s` on. `rate_hz` and `size` override the file's own."""
        first_s = None
        for index, picture in islice(enumerate(self._pictures()), 0, None, stride):
            if picture is None:
                continue
            if rate_hz or picture.time is None:
                time_s = index / (rate_hz or self.rate_hz)
            else:
                time_s = picture.time
            first_s = time_s if first_s is None else first_s
            stored = np.asarray(picture.to_ndarray(format="bgr24"), np.uint8)
            pixels = np.rot90(stored, round(picture.rotation / 90))
            if size and size != (pixels.shape[1], pixels.shape[0]):
                pixels = downsample(pixels, size)
            yield Frame(start_s + (time_s - first_s), pixels, cv2.COLOR_BGR2RGB)
        if first_s is None:
            raise InputError(f"No frame of {self.path} can be decoded. Is the file whole?")

    def _pictures(self) -> Iterator[av.VideoFrame | None]:
        """None stands for a damaged frame, so that those after it keep their numbers."""
        damaged, whole, end_s = 0, 0, 0.0
        with self._open() as container:
            stream = container.streams.video[0]
            stream.codec_context.options = dict(_SMALL_ENOUGH)
            start_s = float((stream.start_time or 0) * (stream.time_base or 0))
            length_s = _length_s(container)
            for packet in _packets(container):
                try:
                    pictures = stream.decode(packet)
                except av.FFmpegError:
                    damaged += 1
                    yield None
                    continue
                for picture in pictures:
                    whole += 1
                    shown_s = float(picture.duration * (picture.time_base or 0))
                    end_s = max(end_s, (picture.time or 0) - start_s + shown_s)
                    yield picture
        if whole and end_s < length_s - _SLACK_S:
            logger.warning(
                "%s is cut short: its first %.1f s of %.1f s can be read, and are used.",
                *(self.path, end_s, length_s),
            )
        elif whole and damaged:
            logger.warning("Left out %d damaged frames of %s.", damaged, self.path)

    def _open(self) -> av.container.InputContainer:
        if not self.path.is_file():
            raise InputError(f"There is no video at {self.path}. Check the path.")
        try:
            # Absolute, so that FFmpeg never takes a name with a colon for a protocol.
            name = str(self.path.resolve())
            container = av.open(name, options=_SMALL_ENOUGH, **_ANY_METADATA)
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not a readable video: {error.strerror}. An MP4 or MOV whose "
                "recording was cut short has no index; `untrunc` can rebuild one."
            ) from error
        with ExitStack() as on_failure:
            on_failure.callback(container.close)
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise InputError(f"{self.path} holds no video stream that can be decoded.")
            codec = container.streams.video[0].codec_context
            check_image_size(codec.width, codec.height, f"The video {self.path}")
            on_failure.pop_all()
        return container


def _packets(container: av.container.InputContainer) -> Iterator[av.Packet | None]:
    """Up to the end, or to damage that hides the rest. None then drains the decoder."""
    try:
        yield from container.demux(video=0)
    except av.FFmpegError:
        yield None


def _length_s(container: av.container.InputContainer) -> float:
    """As the header has it, or 0."""
    stream = container.streams.video[0]
    # For an AVI, FFmpeg scales the duration to what is left of the file.
    ticks = stream.frames if container.format.name == "avi" else stream.duration
    if ticks and stream.time_base:
        return float(ticks * stream.time_base)
    return (container.duration or 0) / av.time_base


class VideoWriter:
    """Writes H.264 at the size of the first picture, showing each picture at its own stamp."""

    _TICK_S = Fraction(1, 1000)
    _USUAL_GAP_S = 0.04

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path.resolve()), "w")
        self._stream = self._container.add_stream(
            "libx264", options={"preset": "ultrafast", "crf": "23"}, time_base=self._TICK_S
        )
        self._codec = self._stream.codec_context
        self._codec.time_base = self._TICK_S
        self._last_stamp_s: float | None = None
        self._elapsed_s = 0.0

    def write(self, bgr: Pixels, stamp_s: float) -> None:
        if self._last_stamp_s is None:
            # Chroma is stored at half size, so each side must be even.
            self._codec.height, self._codec.width = (side + side % 2 for side in bgr.shape[:2])
        else:
            gap_s = stamp_s - self._last_stamp_s
            self._elapsed_s += gap_s if 2 * self._TICK_S < gap_s < 10 else self._USUAL_GAP_S
        self._last_stamp_s = stamp_s
        size = self._codec.width, self._codec.height
        planes = cv2.cvtColor(cv2.resize(bgr, size), cv2.COLOR_BGR2YUV_I420)
        picture = av.VideoFrame.from_ndarray(planes, format="yuv420p")  # type: ignore[arg-type]
        picture.pts, picture.time_base = round(self._elapsed_s / self._TICK_S), self._TICK_S
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        if self._last_stamp_s is not None:
            self._container.mux(self._stream.encode())
        self._container.close()
