"""A level pinhole camera that faces forward."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Floats

HALF_VIEW_RAD = np.radians(40.0)
NEAR_M = 1.0


@dataclass(frozen=True)
class Camera:
    size: tuple[int, int]
    height_m: float = 1.45

    @property
    def focal_px(self) -> float:
        return float(self.size[0] / 2 / np.tan(HALF_VIEW_RAD))

    @property
    def centre_px(self) -> Floats:
        return (np.array(self.size) - 1) / 2

    def project(
        self, pose: Floats, quads: Floats, margin_m: Floats | float = 0.0
    ) -> tuple[Floats, NDArray[np.intp]]:
        """Outlines in pixels (M, 8, 2) of those quads (N, 4, 3) that show, and their indices.

        A quad within its `margin_m` (N, 1) of either side of the view counts as showing.
        """
        cos, sin = np.cos(pose[2]), np.sin(pose[2])
        right_down_forward = np.array([[sin, 0, cos], [-cos, 0, sin], [0, -1, 0]])
        points = (quads.reshape(-1, 3) - [*pose[:2], self.height_m]) @ right_down_forward
        points = points.reshape(-1, 4, 3)
        right, edge = points[..., 0], points[..., 2] * np.tan(HALF_VIEW_RAD) + margin_m
        behind = points[..., 2] < NEAR_M
        shown = np.flatnonzero(~(behind.all(1) | (right > edge).all(1) | (right < -edge).all(1)))
        outlines = points[shown].repeat(2, axis=1)
        cut = behind[shown].any(1)
        outlines[cut] = _cut_at_near_plane(points[shown[cut]])
        return self.centre_px + self.focal_px * outlines[..., :2] / outlines[..., 2:], shown


def _cut_at_near_plane(quads: Floats) -> Floats:
    """Slide each corner that is too near along both of its edges: (N, 4, 3) to (N, 8, 3)."""
    corners = quads.repeat(2, axis=1)
    others = quads[:, [3, 1, 0, 2, 1, 3, 2, 0]]
    depth, other_depth = corners[..., 2:], others[..., 2:]
    slides = (depth < NEAR_M) & (other_depth >= NEAR_M)
    share = np.divide(NEAR_M - depth, other_depth - depth, out=np.zeros_like(depth), where=slides)
    corners += share * (others - corners)
    # An edge that is wholly too near collapses onto a corner that slid.
    spare = corners[np.arange(len(quads)), slides[..., 0].argmax(1)]
    return np.where((depth < NEAR_M) & ~slides, spare[:, None], corners)
