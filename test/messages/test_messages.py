"""What receivers and cameras put in their messages."""

import math

import pytest
from sensor_msgs.msg import CameraInfo, NavSatFix, NavSatStatus

from driver_gaze_ros.core.context import Fix
from driver_gaze_ros.messages.sensors import to_camera, to_fix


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
