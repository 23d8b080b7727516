"""Shrinking frames, the same way for training and for serving."""

from collections.abc import Iterator

import cv2

from driver_gaze_ros.context import Pixels


def shrink(image: Pixels, size: tuple[int, int]) -> Pixels:
    """Resize to (width, height) without aliasing."""
    for step in steps((image.shape[1], image.shape[0]), size):
        # OpenCV knows that bilinear halving is a mean of four, and has a fast path for it.
        image = cv2.resize(image, step, interpolation=cv2.INTER_LINEAR)  # type: ignore[assignment]
    return image


def steps(given: tuple[int, int], size: tuple[int, int]) -> Iterator[tuple[int, int]]:
    """The sizes to pass through, bilinearly. Each step at most halves, and so skips no pixel.

    Exact halving is fastest. So halve while there is plenty to spare, go to the nearest
    power-of-two multiple of the size, and halve from there.
    """
    (columns, rows), (width, height) = given, size
    while columns >= 4 * width and rows >= 4 * height and columns % 2 == rows % 2 == 0:
        columns, rows = columns // 2, rows // 2
        yield columns, rows
    factor = 1
    while factor * 2 < max(columns / width, rows / height):
        factor *= 2
    while factor:
        yield width * factor, height * factor
        factor //= 2
