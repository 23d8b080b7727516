"""Video files, in and out."""

import logging
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from driver_gaze_ros.context import Pixels
from driver_gaze_ros.errors import InputError
from driver_gaze_ros.inference.frame import Frame
from driver_gaze_ros.inference.resize import shrink

logger = logging.getLogger(__name__)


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
            if rate_hz or picture.time is None:
                time_s = index / (rate_hz or self.rate_hz)
            else:
                time_s = picture.time
            first_s = time_s if first_s is None else first_s
            stored = np.asarray(picture.to_ndarray(format="bgr24"), np.uint8)
            pixels = np.rot90(stored, round(picture.rotation / 90))
            if size and size != (pixels.shape[1], pixels.shape[0]):
                pixels = shrink(pixels, size)
            yield Frame(start_s + (time_s - first_s), pixels, cv2.COLOR_BGR2RGB)
        if first_s is None:
            raise InputError(f"No frame of {self.path} can be decoded. Is the file whole?")

    def _pictures(self) -> Iterator[av.VideoFrame]:
        damaged = 0
        with self._open() as container:
            for packet in container.demux(container.streams.video[0]):
                try:
                    yield from packet.decode()  # type: ignore[misc]
                except av.InvalidDataError:
                    damaged += 1
        if damaged:
            logger.warning("Left out %d damaged frames of %s.", damaged, self.path)

    def _open(self) -> av.container.InputContainer:
        if not self.path.is_file():
            raise InputError(f"There is no video at {self.path}. Check the path.")
        try:
            # Absolute, so that FFmpeg never takes a name with a colon for a protocol.
            container = av.open(str(self.path.resolve()), metadata_errors="replace")
        except av.FFmpegError as error:
            raise InputError(f"{self.path} is not a readable video: {error.strerror}.") from error
        if not container.streams.video:
            container.close()
            raise InputError(f"{self.path} holds no video stream.")
        return container


class VideoWriter:
    """Writes H.264 at the size of the first picture, showing each picture at its own stamp."""

    _TICK_S = Fraction(1, 1000)
    _USUAL_GAP_S = 0.04

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path.resolve()), "w")
        self._stream = self._container.add_stream(
            "libx264", options={"preset": "ultrafast", "crf": "23"}, time_base=self._TICK_S
        )
        self._stream.codec_context.time_base = self._TICK_S
        self._last_stamp_s: float | None = None
        self._elapsed_s = 0.0

    def write(self, bgr: Pixels, stamp_s: float) -> None:
        if self._last_stamp_s is None:
            # Chroma is stored at half size, so each side must be even.
            self._stream.height, self._stream.width = (side + side % 2 for side in bgr.shape[:2])
        else:
            gap_s = stamp_s - self._last_stamp_s
            self._elapsed_s += gap_s if 2 * self._TICK_S < gap_s < 10 else self._USUAL_GAP_S
        self._last_stamp_s = stamp_s
        size = self._stream.width, self._stream.height
        planes = cv2.cvtColor(cv2.resize(bgr, size), cv2.COLOR_BGR2YUV_I420)
        picture = av.VideoFrame.from_ndarray(planes, format="yuv420p")  # type: ignore[arg-type]
        picture.pts, picture.time_base = round(self._elapsed_s / self._TICK_S), self._TICK_S
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        if self._last_stamp_s is not None:
            self._container.mux(self._stream.encode())
        self._container.close()
