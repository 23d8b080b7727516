"""Camera geometry: from pixels to rays."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from driver_gaze_ros.core.context import Floats

DEFAULT_FOV_DEG = 90.0


@dataclass(frozen=True)
class Camera:
    """Intrinsics as CameraInfo gives them. Pixel (0, 0) is the centre of the top-left pixel."""

    size: tuple[int, int]
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    distortion_model: str = "plumb_bob"

    @classmethod
    def from_fov(cls, size: tuple[int, int], fov_deg: float) -> "Camera":
        """A centred pinhole with this horizontal field of view."""
        focal_px = size[0] / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(size, focal_px, focal_px, (size[0] - 1) / 2, (size[1] - 1) / 2)

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=float)

    def resized(self, size: tuple[int, int]) -> "Camera":
        """The same view at another resolution."""
        across, down = size[0] / self.size[0], size[1] / self.size[1]
        cx, cy = rescale(np.array([self.cx, self.cy]), self.size, size).tolist()
        return replace(self, size=size, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)

    def fits(self, size: tuple[int, int]) -> bool:
        """Whether frames of this size have the shape that was calibrated."""
        return math.isclose(size[0] / size[1], self.size[0] / self.size[1], rel_tol=0.02)

    def cropped_to(self, size: tuple[int, int]) -> "Camera":
        """The middle of the view that has the shape of `size`, at that size."""
        scale = max(size[0] / self.size[0], size[1] / self.size[1])
        cx, cy = (
            scale * (centre - (old - 1) / 2) + (new - 1) / 2
            for centre, old, new in zip((self.cx, self.cy), self.size, size, strict=True)
        )
        return replace(self, size=size, fx=self.fx * scale, fy=self.fy * scale, cx=cx, cy=cy)

    def rays(self, pixels: Floats) -> Floats:
        """Unit rays (N, 3) in the optical frame (x right, y down, z forward) for pixels (N, 2)."""
        undistort = cv2.undistortPoints
        if self.distortion_model == "equidistant":
            undistort = cv2.fisheye.undistortPoints  # type: ignore[assignment]
        points = np.asarray(pixels, dtype=float).reshape(-1, 1, 2)
        plane = undistort(points, self.matrix, np.array(self.distortion or (0.0,) * 4))
        rays = np.column_stack([plane.reshape(-1, 2), np.ones(len(points))])
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def angles(self, pixels: Floats) -> Floats:
        """How far (N, 2) pixels are right of and below the optical axis, in radians."""
        rays = self.rays(pixels)
        return np.arctan2(rays[:, :2], rays[:, 2:])


@dataclass(frozen=True)
class CameraConfig:
    """What a user says of their vehicle.

    `straight_ahead` is where a straight road vanishes, as shares of the frame's width and height.
    """

    fov_deg: float = DEFAULT_FOV_DEG
    straight_ahead: tuple[float, float] | None = None
    left_hand_traffic: bool = False

    def camera(self, size: tuple[int, int], calibrated: Camera | None) -> Camera:
        """The camera behind frames of this size: its calibration if there is one, else a guess."""
        if calibrated is None:
            return Camera.from_fov(size, self.fov_deg)
        if calibrated.size == size:
            return calibrated
        # A camera that changes the shape of its picture crops it: its pixels stay square.
        return calibrated.resized(size) if calibrated.fits(size) else calibrated.cropped_to(size)


def rescale(pixels: Floats, size: tuple[int, int], new_size: tuple[int, int]) -> Floats:
    """Where pixels (..., 2) of a picture land when it is resized."""
    return (pixels + 0.5) * np.divide(new_size, size) - 0.5
