"""Sensor messages as plain values. Messages from rclpy and from bags have the same fields."""

import math
from typing import Any

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Fix, Velocity
from driver_gaze_ros.core.gaze import Gaze, GazeCode

_NO_FIX = -1  # and not below: some drivers leave the default, -2, on good fixes
_COVARIANCE_UNKNOWN = 0


def stamp_of(message: Any) -> float:
    """The header's stamp in seconds. Some drivers leave it zero."""
    stamp = message.header.stamp
    return stamp.sec + stamp.nanosec * 1e-9


def split_stamp(stamp_s: float) -> tuple[int, int]:
    """Whole seconds and nanoseconds."""
    seconds = math.floor(stamp_s)
    return seconds, min(round((stamp_s - seconds) * 1e9), 999_999_999)


def to_fix(message: Any, stamp_s: float) -> Fix | None:
    """A NavSatFix's position, unless it has none."""
    variance = (message.position_covariance[0] + message.position_covariance[4]) / 2
    known = message.position_covariance_type != _COVARIANCE_UNKNOWN and variance > 0
    fix = Fix(stamp_s, message.latitude, message.longitude, math.sqrt(variance) if known else None)
    return fix if fix.has_position and message.status.status != _NO_FIX else None


def to_velocity(message: Any, stamp_s: float) -> Velocity | None:
    """From a TwistStamped or a TwistWithCovarianceStamped, east-north-up."""
    linear = getattr(message.twist, "twist", message.twist).linear
    return Velocity(stamp_s, linear.x, linear.y) if math.isfinite(linear.x + linear.y) else None


def to_gaze(message: Any, stamp_s: float) -> Gaze:
    point = message.point
    code = round(point.z) if 0 <= point.z <= GazeCode.LOST else GazeCode.LOST
    return Gaze(stamp_s, point.x, point.y, code)


def to_camera(message: Any) -> Camera | None:
    """A CameraInfo's intrinsics over its region of interest, unless it is uncalibrated."""
    fx, _, cx, _, fy, cy = map(float, message.k[:6])
    roi = message.roi
    size = roi.width or message.width, roi.height or message.height
    if not (math.isfinite(fx + fy + cx + cy + sum(message.d)) and min(fx, fy, *size) > 0):
        return None
    # OpenCV takes only certain numbers of coefficients; those left out are zero.
    count = 4 if message.distortion_model == "equidistant" else 14
    distortion = (*map(float, message.d), *[0.0] * count)[:count] if any(message.d) else ()
    model = message.distortion_model or "plumb_bob"
    return Camera(size, fx, fy, cx - roi.x_offset, cy - roi.y_offset, distortion, model)


def camera_fields(camera: Camera) -> dict[str, Any]:
    """The fields of the CameraInfo that describes `camera`."""
    count = {"equidistant": 4, "plumb_bob": 5}.get(camera.distortion_model, 8)
    fx, fy, cx, cy = map(float, (camera.fx, camera.fy, camera.cx, camera.cy))
    return {
        "width": camera.size[0],
        "height": camera.size[1],
        "distortion_model": camera.distortion_model,
        "d": [*camera.distortion, *[0.0] * count][:count],
        "k": camera.matrix.ravel().tolist(),
        "r": [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        "p": [fx, 0.0, cx, 0.0, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0],
    }
