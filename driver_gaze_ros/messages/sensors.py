"""Sensor messages as plain values. Messages from rclpy and from bags have the same fields."""

import math
import re
from dataclasses import replace
from typing import Any

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Fix, Velocity
from driver_gaze_ros.core.gaze import Gaze, GazeCode

_NO_FIX = -1  # only this status: some drivers leave the default, -2, on good fixes
_COVARIANCE_UNKNOWN = 0
# image_proc's image_rect and image_rect_color, and other drivers' words for the same.
_RECTIFIED_TOPIC = re.compile(r"(?<![a-z])(rect|rectified|undistorted)(?![a-z])")
# What drivers and calibration tools call the distortion models that sensor_msgs defines.
_DISTORTION_MODELS = {
    **dict.fromkeys(["", "none", "pinhole", "radtan", "brown_conrady"], "plumb_bob"),
    **dict.fromkeys(["fisheye", "kannala_brandt", "kannala_brandt4"], "equidistant"),
}


def stamp_of(message: Any) -> float:
    """The header's stamp in seconds. Some drivers leave it zero."""
    stamp = message.header.stamp
    return stamp.sec + stamp.nanosec * 1e-9


def split_stamp(stamp_s: float) -> tuple[int, int]:
    """Whole seconds and nanoseconds."""
    seconds = math.floor(stamp_s)
    return seconds, min(round((stamp_s - seconds) * 1e9), 999_999_999)


def to_fix(message: Any, stamp_s: float) -> Fix | None:
    """A NavSatFix's position, or None if it has none."""
    variance = (message.position_covariance[0] + message.position_covariance[4]) / 2
    known = message.position_covariance_type != _COVARIANCE_UNKNOWN and variance > 0
    fix = Fix(stamp_s, message.latitude, message.longitude, math.sqrt(variance) if known else None)
    return fix if fix.has_position and message.status.status != _NO_FIX else None


def to_velocity(message: Any, stamp_s: float) -> Velocity | None:
    """From a TwistStamped or a TwistWithCovarianceStamped, east-north-up."""
    linear = getattr(message.twist, "twist", message.twist).linear
    return Velocity(stamp_s, linear.x, linear.y) if math.isfinite(linear.x + linear.y) else None


def to_gaze(message: Any, stamp_s: float) -> Gaze:
    """From a PointStamped: x and y are pixels, and z is a `GazeCode`."""
    point = message.point
    code = round(point.z) if 0 <= point.z <= GazeCode.LOST else GazeCode.LOST
    return Gaze(stamp_s, point.x, point.y, code)


def to_camera(message: Any, image_topic: str = "") -> Camera | None:
    """The camera of the images on `image_topic`, or None if the CameraInfo is uncalibrated.

    As REP 104 has it, K and D describe raw images and P rectified ones, both at the sensor's full
    resolution. The region of interest is cut from that, and then binned.
    """
    camera = _full_camera(message, rectified=bool(_RECTIFIED_TOPIC.search(image_topic.lower())))
    if camera is None:
        return None
    binning = max(message.binning_x, 1), max(message.binning_y, 1)
    binned_size = _binned(camera.size, binning)
    if camera.is_centred_in(binned_size) and not camera.is_centred_in(camera.size):
        # The driver has applied the binning to K already.
        camera = replace(camera, size=binned_size).resized(camera.size)
    camera = _crop(camera, message.roi)
    return camera if binning == (1, 1) else camera.resized(_binned(camera.size, binning))


def camera_fields(camera: Camera) -> dict[str, Any]:
    """The fields of the CameraInfo that describes `camera`."""
    count = {"equidistant": 4, "plumb_bob": 5}.get(camera.distortion_model, 8)
    fx, fy, cx, cy = map(float, (camera.fx, camera.fy, camera.cx, camera.cy))
    return {
        "width": camera.size[0],
        "height": camera.size[1],
        "distortion_model": camera.distortion_model,
        "d": [*map(float, camera.distortion), *[0.0] * (count - len(camera.distortion))],
        "k": camera.matrix.ravel().tolist(),
        "r": [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        "p": [fx, 0.0, cx, 0.0, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0],
    }


def _full_camera(message: Any, rectified: bool) -> Camera | None:
    size = message.width, message.height
    from_k = _pinhole(size, message.k[:3], message.k[3:6])
    if rectified:
        from_p = _pinhole(size, message.p[:3], message.p[4:7])
        # Without a P, OpenCV undistorts to K.
        camera = from_p if _is_calibrated(from_p) else from_k
    else:
        name = re.sub(r"[ -]", "_", message.distortion_model.strip().lower())
        model = _DISTORTION_MODELS.get(name, name)
        camera = replace(from_k, distortion=tuple(map(float, message.d)), distortion_model=model)
    return camera if _is_calibrated(camera) else None


def _pinhole(size: tuple[int, int], first_row: Any, second_row: Any) -> Camera:
    fx, _, cx = map(float, first_row)
    _, fy, cy = map(float, second_row)
    return Camera(size, fx, fy, cx, cy)


def _is_calibrated(camera: Camera) -> bool:
    values = camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion
    return all(map(math.isfinite, values)) and min(camera.fx, camera.fy, *camera.size) > 0


def _crop(camera: Camera, roi: Any) -> Camera:
    size = roi.width or camera.size[0], roi.height or camera.size[1]
    is_centred = camera.is_centred_in(camera.size)
    if size[0] >= camera.size[0] and size[1] >= camera.size[1] and is_centred:
        return camera  # calibrated on the region itself, wherever that is on the sensor
    cx, cy = camera.cx - roi.x_offset, camera.cy - roi.y_offset
    return replace(camera, size=size, cx=cx, cy=cy, is_roi=is_centred)


def _binned(size: tuple[int, int], binning: tuple[int, int]) -> tuple[int, int]:
    return max(size[0] // binning[0], 1), max(size[1] // binning[1], 1)
