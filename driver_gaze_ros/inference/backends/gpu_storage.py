"""Shrinking frames and keeping clips on a GPU, so that each frame crosses to it once, as bytes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from driver_gaze_ros.core.frame import Frame, resize_steps
from driver_gaze_ros.inference.backends.gpu import upload
from driver_gaze_ros.inference.backends.storage import FrameStorage


class GpuFrameStorage(FrameStorage):
    def __init__(self, device: str) -> None:
        self._device = device

    def downsample(self, frame: Frame, size: tuple[int, int]) -> Tensor:
        """The resize_steps of `downsample`, which the network was trained on, but for rounding."""
        planes = self.keep(np.atleast_3d(frame.pixels)).permute(2, 0, 1)[None].float()
        for width, height in resize_steps((planes.shape[3], planes.shape[2]), size):
            planes = F.interpolate(planes, (height, width), mode="bilinear")
        pixels = planes[0].permute(1, 2, 0).round().byte()
        return torch.stack([pixels[..., channel] for channel in _rgb_channels(frame)], 2)

    def keep(self, array: np.ndarray) -> Tensor:
        return upload(array, self._device)

    def stack(self, rows: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(rows))


def _rgb_channels(frame: Frame) -> list[int]:
    """Which channels are red, green and blue: found by converting a pixel that numbers its own."""
    numbered = np.arange(np.atleast_3d(frame.pixels).shape[2], dtype=np.uint8).reshape(1, 1, -1)
    return Frame(0, numbered, frame.to_rgb).rgb()[0, 0].tolist()
