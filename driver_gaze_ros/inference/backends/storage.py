"""Where a clip's frames are downsampled and kept: in main memory, or on the model's GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driver_gaze_ros.core.frame import Frame


class FrameStorage:
    """Main memory."""

    def downsample(self, frame: Frame, size: tuple[int, int]) -> Any:
        return frame.rgb(size)

    def keep(self, array: np.ndarray) -> Any:
        return array

    def stack(self, rows: Sequence[Any]) -> Any:
        return np.stack(rows)


def storage_on(device: str) -> FrameStorage:
    if not device.startswith("cuda"):
        return FrameStorage()
    from driver_gaze_ros.inference.backends.gpu import GpuFrameStorage

    return GpuFrameStorage(device)
