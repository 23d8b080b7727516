"""Whether a model reads the scene: its peak should stay on one scene point as an image changes."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch

from driver_gaze_ros.core.context import Pixels
from driver_gaze_ros.core.frame import downsample
from driver_gaze_ros.evaluation.metrics import to_density
from driver_gaze_ros.networks.base import Network

# A changed image, and where its top left corner lies in the original (x, y).
View = tuple[np.ndarray, tuple[int, int]]


def _window(image: Pixels, left: float, top: float, width: float, height: float) -> View:
    """A part of the image, given in fractions of its size; black where it reaches outside."""
    rows, columns = image.shape[:2]
    x, y = round(left * columns), round(top * rows)
    move = np.array([[1, 0, -x], [0, 1, -y]], float)
    return cv2.warpAffine(image, move, (round(width * columns), round(height * rows))), (x, y)


def _letterbox(image: Pixels, aspect_ratio: float) -> View:
    height = image.shape[1] / aspect_ratio / image.shape[0]
    return _window(image, 0, (1 - height) / 2, 1, height)


def _grey(image: Pixels) -> View:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), (0, 0)


def _dark(image: Pixels) -> View:
    return (0.3 * 255 * (image / 255) ** 1.5).astype(np.uint8), (0, 0)


CHANGES: dict[str, Callable[[Pixels], View]] = {
    "shifted left 20 %": partial(_window, left=0.2, top=0, width=1, height=1),
    "shifted right 20 %": partial(_window, left=-0.2, top=0, width=1, height=1),
    "shifted up 20 %": partial(_window, left=0, top=0.2, width=1, height=1),
    "shifted down 20 %": partial(_window, left=0, top=-0.2, width=1, height=1),
    "cropped to the top left 75 %": partial(_window, left=0, top=0, width=0.75, height=0.75),
    "cropped to the bottom right 75 %": partial(
        _window, left=0.25, top=0.25, width=0.75, height=0.75
    ),
    "zoomed out 1.5 times": partial(_window, left=-0.4, top=-0.1, width=1.5, height=1.5),
    "darkened": _dark,
    "grey": _grey,
    "cut to 16:9": partial(_letterbox, aspect_ratio=16 / 9),
    "cut to 3.3:1": partial(_letterbox, aspect_ratio=3.3),
}


def peak_drifts(network: Network, image: Pixels) -> dict[str, float]:
    """How far each change moves the peak over the scene, in widths of the narrower view."""
    original = peak(network, image)
    drifts = {}
    for name, change in CHANGES.items():
        view, corner = change(image)
        distance_px = float(np.linalg.norm(peak(network, view) + corner - original))
        drifts[name] = distance_px / min(view.shape[1], image.shape[1])
    return drifts


def peak(network: Network, image: Pixels) -> np.ndarray:
    """The likeliest pixel (x, y)."""
    index = int(density(network, image).argmax())
    return np.array(divmod(index, image.shape[1])[::-1])


@torch.inference_mode()
def density(network: Network, image: Pixels) -> torch.Tensor:
    """A one-frame network's prediction (1, rows, columns) for an RGB image, at its full size."""
    assert network.inputs.frame_size is not None
    clip = torch.from_numpy(downsample(image, network.inputs.frame_size))[None, None]
    return to_density(network(clip), image.shape[:2])
