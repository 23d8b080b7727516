"""Twists, Odometry and Imu, as drivers fill them in, and finding them in a bag."""

import math

import numpy as np
import pytest
from geometry_msgs.msg import Twist, TwistStamped, TwistWithCovarianceStamped, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu

from driver_gaze_ros.core.context import BodyVelocity, Velocity, YawRate
from driver_gaze_ros.core.errors import SeveralTopicsError
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.messages.sensors import ImuReader, stamp_of, to_velocity
from driver_gaze_ros.messages.topics import TWIST, TYPES, find_topics

FIX, IMU = TYPES["fix"][0], TYPES["imu"][0]
STAMPED, ODOMETRY = "geometry_msgs/msg/TwistStamped", "nav_msgs/msg/Odometry"


def vector(*values):
    return Vector3(**dict(zip("xyz", map(float, values), strict=True)))


def twist(x, y, yaw_rate):
    return Twist(linear=vector(x, y, 0), angular=vector(0, 0, yaw_rate))


@pytest.mark.parametrize(
    ("frame", "values", "kind"),
    [
        ("gps", (3, 4, 0), Velocity),
        ("", (0, 0, 0), Velocity),
        ("map", (3, 0, 0.1), Velocity),
        ("local_enu", (3, 4, 0.1), Velocity),
        ("base_link", (3, 0.1, 0), BodyVelocity),
        ("car/base_footprint", (0, 0, 0), BodyVelocity),
        ("odom", (-3, 0, 0), BodyVelocity),
        ("", (3, 0.1, 0.1), BodyVelocity),
    ],
)
def test_a_twists_frame_is_told_from_its_name_or_its_values(frame, values, kind):
    message = TwistStamped(twist=twist(*values))
    message.header.frame_id = frame
    assert to_velocity(message, 1.0) == kind(1.0, *values)


@pytest.mark.parametrize(
    ("child", "kind"), [("base_link", BodyVelocity), ("", BodyVelocity), ("map", Velocity)]
)
def test_odometrys_twist_is_in_the_child_frame(child, kind):
    message = Odometry(child_frame_id=child)
    message.header.frame_id, message.twist.twist = "map", twist(3, 0.1, 0.2)
    assert to_velocity(message, 1.0) == kind(1.0, 3, 0.1, 0.2)


def test_a_plain_twist_has_no_stamp_and_is_in_the_body_frame():
    assert stamp_of(twist(3, 0, 0.2)) == 0
    assert to_velocity(twist(3, 0, 0.2), 1.0) == BodyVelocity(1.0, 3, 0, 0.2)


@pytest.mark.parametrize(
    ("variance", "rate"), [(0.0, 0.2), (0.01, 0.2), (math.nan, 0.2), (-1.0, None), (1e4, None)]
)
def test_a_covariance_may_say_that_there_is_no_yaw_rate(variance, rate):
    message = TwistWithCovarianceStamped()
    message.twist.twist, message.twist.covariance[35] = twist(3, 0, 0.2), variance
    assert to_velocity(message, 1.0) == BodyVelocity(1.0, 3, 0, rate)


def test_nan_in_a_twist():
    assert to_velocity(twist(math.nan, 0, 0), 1.0) is None
    assert to_velocity(twist(3, 0, math.nan), 1.0) == BodyVelocity(1.0, 3)


@pytest.mark.parametrize(
    "up",
    [(0, 0, 1), (0, 0, -1), (0, -1, 0), (0.6, 0, 0.8)],
    ids=["level", "upside down", "optical", "tilted"],
)
def test_an_imu_is_read_about_the_vertical(up):
    read, rng = ImuReader(), np.random.default_rng(0)
    for step in range(100):
        shaken = 9.8 * np.array(up) + rng.normal(0, 3, 3)
        message = Imu(
            angular_velocity=vector(*(0.3 * np.array(up))), linear_acceleration=vector(*shaken)
        )
        reading = read(message, step / 100)
    assert reading.yaw_rate_radps == pytest.approx(0.3, abs=0.003)


@pytest.mark.parametrize("acceleration", [(0, 0, 0), (0.5, 2, -0.1), (math.nan,) * 3])
def test_an_imu_without_gravity_has_z_up(acceleration):
    message = Imu(angular_velocity=vector(0.1, 0.2, 0.3), linear_acceleration=vector(*acceleration))
    message.angular_velocity_covariance[:] = math.nan
    assert ImuReader()(message, 1.0) == YawRate(1.0, 0.3)


def test_an_imu_may_say_that_it_has_no_gyro():
    message = Imu()
    message.angular_velocity_covariance[0] = -1
    assert math.isnan(ImuReader()(message, 1.0).yaw_rate_radps)


@pytest.mark.parametrize(
    ("topics", "expected"),
    [
        ({"/gnss/vel": STAMPED, "/gnss/odom": ODOMETRY}, {"velocity": "/gnss/vel"}),
        ({"/gnss/odom": ODOMETRY, "/wheels/odom": ODOMETRY}, {"velocity": "/gnss/odom"}),
        ({"/can/twist": STAMPED, "/control/twist_cmd": STAMPED}, {"velocity": "/can/twist"}),
        ({"/a/odom": ODOMETRY, "/b/odom": ODOMETRY, "/a/imu": IMU, "/b/imu": IMU}, {}),
        ({"/teleop": TWIST, "/driver_gaze/map/odometry": ODOMETRY}, {}),
        ({"/imu/data": IMU, "/imu/data_raw": IMU}, {"imu": "/imu/data"}),
    ],
)
def test_a_bags_signals_are_found_where_there_is_no_doubt(topics, expected):
    assert find_topics(topics | {"/gnss/fix": FIX}, {}) == expected | {"fix": "/gnss/fix"}


def test_a_signal_can_be_left_out():
    assert find_topics({"/fix": FIX, "/imu": IMU}, {"imu": "none"}) == {"fix": "/fix"}


def test_several_twists_of_the_receiver_must_be_chosen_from():
    topics = {"/gnss/fix": FIX, "/gnss/a": STAMPED, "/gnss/b": STAMPED, "/speed": TWIST}
    with pytest.raises(SeveralTopicsError):
        find_topics(topics, {})
    assert find_topics(topics, {"velocity": "speed"})["velocity"] == "/speed"


@pytest.mark.parametrize(("name", "count"), [("fix_ros1.bag", 12), ("fix_no_metadata.db3", 11)])
def test_novatels_odometry(data, name, count):
    readings = [reading for _, reading in Bag(data / "bags" / name).drive(["velocity"]).events]
    assert [type(reading) for reading in readings] == [BodyVelocity] * count


def test_an_imu_without_stamps_is_put_on_the_fixes_clock(data):
    events = list(Bag(data / "bags/many_topics").drive(["fix", "imu"]).events)
    rates = [reading for _, reading in events if isinstance(reading, YawRate)]
    assert len(rates) == 161
    assert rates[-1].stamp_s == pytest.approx(events[-1][1].stamp_s, abs=1)
