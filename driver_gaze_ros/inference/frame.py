"""A camera frame."""

from dataclasses import dataclass

import cv2

from driver_gaze_ros.context import Pixels
from driver_gaze_ros.inference.resize import shrink


@dataclass(frozen=True, eq=False)
class Frame:
    """Pixels as they came, and the OpenCV conversion, if any, that makes them RGB.

    Converting after shrinking spares a pass over the full-size picture. `camera_size` is set
    where the pixels were decoded smaller than the camera took them.
    """

    stamp_s: float
    pixels: Pixels
    to_rgb: int | None = None
    camera_size: tuple[int, int] | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The camera's width and height."""
        return self.camera_size or (self.pixels.shape[1], self.pixels.shape[0])

    def rgb(self, size: tuple[int, int] | None = None) -> Pixels:
        """(height, width, 3), at `size` or else the frame's own."""
        size = size or self.size
        pixels = self.pixels if size == self.pixels.shape[1::-1] else shrink(self.pixels, size)
        if self.to_rgb is None:
            return pixels
        return cv2.cvtColor(pixels, self.to_rgb)  # type: ignore[return-value]


def at_most(size: tuple[int, int], width: int) -> tuple[int, int]:
    """`size`, reduced to `width` if it is wider, with its aspect ratio kept."""
    if size[0] <= width:
        return size
    return width, max(1, round(size[1] * width / size[0]))
