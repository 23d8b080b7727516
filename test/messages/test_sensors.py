"""What GNSS receivers and cameras put in their messages."""

import math

import pytest
from sensor_msgs.msg import CameraInfo, NavSatFix, NavSatStatus, RegionOfInterest

from driver_gaze_ros.core.camera import Camera, CameraConfig
from driver_gaze_ros.core.context import Fix
from driver_gaze_ros.messages.sensors import camera_fields, to_camera, to_fix


def fix(lat=48.0, lon=11.0, status=0, variance=0.0, kind=0):
    message = NavSatFix(latitude=lat, longitude=lon, status=NavSatStatus(status=status))
    message.position_covariance_type = kind
    message.position_covariance[[0, 4]] = variance
    return to_fix(message, 1.0)


@pytest.mark.parametrize(
    "fields",
    [
        {"lat": math.nan},
        {"lon": math.inf},
        {"lat": 0.0, "lon": 0.0},
        {"lat": 4807.038},  # NMEA's degrees and minutes
        {"status": -1},
        {"variance": 1e6, "kind": 1},
        {"variance": math.inf, "kind": 2},
    ],
    ids=str,
)
def test_a_message_without_a_position_gives_no_fix(fields):
    assert fix(**fields) is None


@pytest.mark.parametrize(
    ("fields", "sigma_m"),
    [
        ({"status": -2}, None),
        ({"variance": 1e12, "kind": 0}, None),
        ({"variance": -1.0, "kind": 2}, None),
        ({"variance": math.nan, "kind": 2}, None),
        ({"variance": 9.0, "kind": 2}, 3.0),
    ],
    ids=str,
)
def test_a_good_position_is_kept_with_its_deviation_if_known(fields, sigma_m):
    assert fix(**fields) == Fix(1.0, 48.0, 11.0, sigma_m)


@pytest.mark.parametrize("focal_px", [0.0, math.nan, math.inf])
def test_a_camera_info_without_a_focal_length_is_no_calibration(focal_px):
    info = CameraInfo(width=640, height=480)
    info.k[[0, 4]] = focal_px
    assert to_camera(info) is None
    assert to_camera(CameraInfo()) is None


FULL, HALF = (1920, 1080), (960, 540)
RAW = Camera(FULL, 1000, 1000, 959.5, 539.5, (-0.3, 0.1))
BINNED = RAW.resized(HALF)
BINNING = {"binning_x": 2, "binning_y": 2}
CORNER = RegionOfInterest(x_offset=640, y_offset=360, width=1280, height=720)


def info(camera, **fields):
    return CameraInfo(**camera_fields(camera) | fields)


def camera_and_faults(message, size):
    config, calibration = CameraConfig(), to_camera(message)
    return config.camera(size, calibration), [f.name for f in config.faults(size, calibration)]


@pytest.mark.parametrize(
    "camera",
    [
        RAW,
        Camera.from_fov(HALF, 70),
        Camera(FULL, 900, 910, 300, 200, (0.1, 0, 0, 0, 0)),
        Camera(FULL, 900, 910, 950, 530, (0.01,) * 8),
        Camera(FULL, 900, 910, 950, 530, (0.01,) * 14, "rational_polynomial"),
        Camera(FULL, 400, 400, 950, 530, (), "equidistant"),
    ],
)
def test_the_camera_info_that_we_publish_reads_back_as_the_same_camera(camera):
    assert to_camera(info(camera)) == camera


@pytest.mark.parametrize(
    ("topic", "is_rectified"),
    [
        ("/sensing/camera/camera0/image_rect_color/compressed", True),
        ("/camera/infra1/image_rect_raw", True),
        ("/zed/rgb/color/rect/image", True),
        ("/front/image_undistorted", True),
        ("/direct/image_raw", False),
        ("/front/image_unrectified", False),
    ],
)
def test_a_rectified_topic_has_p_and_no_distortion(topic, is_rectified):
    rectified = Camera(FULL, 800, 820, 970, 535)
    message = info(RAW, p=camera_fields(rectified)["p"])
    assert to_camera(message, topic) == (rectified if is_rectified else RAW)


def test_a_rectified_topic_without_p_has_k_whatever_the_lens():
    message = info(RAW, p=[0.0] * 12, distortion_model="double_sphere")
    assert to_camera(message, "image_rect") == Camera(FULL, 1000, 1000, 959.5, 539.5)


@pytest.mark.parametrize(
    ("name", "model"),
    [("", "plumb_bob"), ("Brown Conrady", "plumb_bob"), ("fisheye", "equidistant")],
)
def test_other_names_of_a_distortion_model_are_known(name, model):
    camera, faults = camera_and_faults(info(RAW, distortion_model=name), FULL)
    assert (camera.distortion_model, camera.distortion, faults) == (model, RAW.distortion, [])


@pytest.mark.parametrize(
    ("message", "size", "expected"),
    [
        (info(RAW, **BINNING), HALF, BINNED),
        (info(RAW, binning_x=2), (960, 1080), RAW.resized((960, 1080))),
        (info(BINNED, **BINNING), HALF, BINNED),
        (info(BINNED, roi=RegionOfInterest(width=1920, height=1080), **BINNING), HALF, BINNED),
        (info(BINNED, width=1920, height=1080), HALF, BINNED),
        (info(BINNED, width=1920, height=1080, **BINNING), HALF, BINNED),
        (info(BINNED, width=1152, height=648), HALF, BINNED),
        (info(RAW, roi=CORNER), (1280, 720), Camera((1280, 720), 1000, 1000, 319.5, 179.5)),
        (info(RAW, roi=CORNER, **BINNING), (640, 360), Camera((640, 360), 500, 500, 159.5, 89.5)),
        (info(RAW, height=600), (1920, 600), Camera((1920, 600), 1000, 1000, 959.5, 539.5)),
    ],
)
def test_binning_and_cropping_give_the_frames_intrinsics(message, size, expected):
    camera, faults = camera_and_faults(message, size)
    assert (camera.size, faults) == (size, [])
    assert camera.matrix == pytest.approx(expected.matrix)


@pytest.mark.parametrize(
    ("message", "size", "fault"),
    [
        (info(RAW, distortion_model="double_sphere"), FULL, "calibration_model"),
        (info(RAW, distortion_model="ftheta", d=[]), FULL, "calibration_model"),
        (info(RAW, distortion_model="equidistant", d=[0.1] * 6), FULL, "calibration_model"),
        (info(BINNED, width=1920, height=1080), FULL, "calibration_size"),
        (info(RAW, width=960, height=540), HALF, "calibration_size"),
        (info(Camera.from_fov((640, 480), 70), width=1920, height=1080), FULL, "calibration_size"),
    ],
)
def test_an_unusable_calibration_gives_a_fault_and_the_field_of_view(message, size, fault):
    assert camera_and_faults(message, size) == (Camera.from_fov(size, 90), [fault])
