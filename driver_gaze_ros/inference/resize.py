"""Shrinking frames, the same way for training and for serving."""

import cv2

from driver_gaze_ros.context import Pixels


def shrink(image: Pixels, size: tuple[int, int]) -> Pixels:
    """Resize to (width, height) without aliasing.

    OpenCV's area mode is fast only when it halves. So go bilinearly to the nearest power-of-two
    multiple of the size, which skips no pixel, and halve from there.
    """
    width, height = size
    excess = max(image.shape[1] / width, image.shape[0] / height)
    factor = 1
    while factor * 2 < excess:
        factor *= 2
    resized = cv2.resize(image, (width * factor, height * factor), interpolation=cv2.INTER_LINEAR)
    while factor > 1:
        factor //= 2
        resized = cv2.resize(
            resized, (width * factor, height * factor), interpolation=cv2.INTER_AREA
        )
    return resized  # type: ignore[return-value]
