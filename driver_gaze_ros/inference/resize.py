"""Shrinking frames, the same way for training and for serving."""

import cv2

from driver_gaze_ros.context import Pixels


def shrink(image: Pixels, size: tuple[int, int]) -> Pixels:
    """Resize to (width, height) without aliasing.

    OpenCV's area mode is fast only when it halves. So halve while there is plenty to spare, go
    bilinearly to the nearest power-of-two multiple of the size, which skips no pixel, and halve
    from there.
    """
    width, height = size
    rows, columns = image.shape[:2]
    if columns >= 4 * width and rows >= 4 * height and columns % 2 == rows % 2 == 0:
        return shrink(_halve(image), size)
    excess = max(columns / width, rows / height)
    factor = 1
    while factor * 2 < excess:
        factor *= 2
    resized = cv2.resize(image, (width * factor, height * factor), interpolation=cv2.INTER_LINEAR)
    while factor > 1:
        factor //= 2
        resized = _halve(resized)  # type: ignore[arg-type]
    return resized  # type: ignore[return-value]


def _halve(image: Pixels) -> Pixels:
    half = image.shape[1] // 2, image.shape[0] // 2
    return cv2.resize(image, half, interpolation=cv2.INTER_AREA)  # type: ignore[return-value]
