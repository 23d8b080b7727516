"""One bag with a wheel speed, an IMU and an outage, through the live graph and offline."""

import csv
import math

import numpy as np
import pytest
from live import launched
from nav_msgs.msg import Odometry
from streets.simulation import LEFT, RIGHT, World, both, steer

from driver_gaze_ros import Predictor
from driver_gaze_ros.core.context import Fix
from driver_gaze_ros.drives.bag_writer import write_bag
from driver_gaze_ros.drives.drive import Drive
from driver_gaze_ros.messages.sensors import stamp_of

ODOMETRY = "/driver_gaze/map/odometry"
START_S, OUTAGE_S = 1e9, 14
STATES = steer((5, 7, 0), LEFT, (6, 7, 0), RIGHT, (3, 7, 0))
WORLD = World()


def events():
    for state in STATES:
        stamp_s = START_S + state.stamp_s
        yield from ((stamp_s, signal) for signal in both(state._replace(stamp_s=stamp_s)))
        if state.stamp_s.is_integer():
            lost = Fix(stamp_s, math.nan, math.nan)
            yield stamp_s, WORLD.fix(stamp_s, state.position) if state.stamp_s <= OUTAGE_S else lost


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("signals") / "bag"
    write_bag(Drive(events()), path)
    return path


def test_the_map_node_turns_a_corner_without_fixes(bag):
    with launched(bag=bag, rate=3, imu_topic="/imu/data") as graph:
        graph.listen({ODOMETRY: Odometry})
        assert graph.until_it_ends() == 0
    last = [m for m in graph.received[ODOMETRY] if stamp_of(m) < START_S + 21.5][-1]
    state, pose = STATES[round(10 * (stamp_of(last) - START_S))], last.pose.pose
    assert state.stamp_s > 19
    assert complex(pose.position.x, pose.position.y) == pytest.approx(state.position, abs=4)
    assert 2 * math.atan2(pose.orientation.z, pose.orientation.w) == pytest.approx(1, abs=0.1)
    pose_sigmas, twist_sigmas = (np.sqrt(part.covariance[::7]) for part in (last.pose, last.twist))
    assert all(pose_sigmas[[0, 1, 5]] < (8, 8, 0.2))
    assert all(twist_sigmas[[0, 5]] < 1)
    assert min(*pose_sigmas, *twist_sigmas) > 0


def test_match_reads_the_bags_signals(bag, town, driver_gaze, tmp_path):
    result = driver_gaze("match", bag, "--map", town.map, "-o", tmp_path / "matched.csv")
    last = list(csv.DictReader((tmp_path / "matched.csv").read_text().splitlines()))[-1]
    assert float(last["course_deg"]) == pytest.approx(90 - math.degrees(1), abs=5)
    assert "dead reckoning" in " ".join(result.stderr.split())


def test_python_takes_a_speed_and_a_yaw_rate():
    predictor = Predictor("mean_prior", backend="eager")
    for state in STATES:
        predictor.add_speed(state.stamp_s, state.speed_mps)
        predictor.add_yaw_rate(state.stamp_s, state.rate_radps)
        if state.stamp_s.is_integer() and state.stamp_s <= OUTAGE_S:
            fix = WORLD.fix(state.stamp_s, state.position)
            predictor.add_fix(fix.stamp_s, fix.lat, fix.lon)
    image = np.random.default_rng(0).integers(0, 255, (90, 160, 3), np.uint8)
    prediction = predictor.predict(image, state.stamp_s)
    assert prediction.status == "dead_reckoning"
    assert WORLD.where(prediction.context) == pytest.approx(state.position, abs=3)
