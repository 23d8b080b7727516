"""Where a clip's frames are shrunk and kept: in main memory, or on the GPU that will read them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driver_gaze_ros.inference.frame import Frame


class Store:
    """Main memory."""

    def shrink(self, frame: Frame, size: tuple[int, int]) -> Any:
        return frame.rgb(size)

    def keep(self, array: np.ndarray) -> Any:
        return array

    def stack(self, rows: Sequence[Any]) -> Any:
        return np.stack(rows)


def store_on(device: str) -> Store:
    if not device.startswith("cuda"):
        return Store()
    from driver_gaze_ros.inference.backends.gpu_store import GpuStore

    return GpuStore(device)
