"""The real processes, fed by publishers such as a vehicle has."""

import os
import signal

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TwistWithCovarianceStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from live import is_running, launched
from nav_msgs.msg import Odometry
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import Image, NavSatFix, PointCloud2
from std_msgs.msg import Header

from driver_gaze_ros.nodes.wire import cloud_array, image_message

POINTS, CAMERA = "/car/driver_gaze/attention_points", "/front/image"


@pytest.fixture(scope="module")
def graph():
    with launched(namespace="car", image_topic=CAMERA) as graph:
        graph.listen({POINTS: PointCloud2})
        yield graph


@pytest.fixture
def camera(graph, town):
    """Make a publisher, and give a function that sends a frame through it."""
    publishers = []

    def start(qos=5, topic=CAMERA, encoding="rgb8"):
        publishers.append(graph.node.create_publisher(Image, topic, qos))
        picture = town.drive.render(0)[::2, ::2]

        def send():
            header = Header(stamp=graph.node.get_clock().now().to_msg(), frame_id="front_optical")
            publishers[-1].publish(image_message(header, picture, encoding))

        return send

    yield start
    for publisher in publishers:
        graph.node.destroy_publisher(publisher)


def next_points(graph, send):
    count = len(graph.heard[POINTS])
    graph.until(lambda: len(graph.heard[POINTS]) > count + 2, send)
    return graph.heard[POINTS][-1]


def camera_readers(graph):
    readers = graph.node.get_subscriptions_info_by_topic(CAMERA)
    return {reader.node_name: reader.qos_profile.reliability for reader in readers}


def test_a_missing_camera_is_named_once_with_the_mend(graph, camera):
    send = camera(topic="/rear/image")
    graph.until(lambda: "image_topic:=" in graph.log, send)
    status = graph.status("/car/gaze_node")
    assert status.level == DiagnosticStatus.ERROR
    assert CAMERA in status.message
    assert "/rear/image" in status.message
    assert graph.log.count("image_topic:=") == 1


@pytest.mark.parametrize(
    ("qos", "reliability"),
    [(qos_profile_sensor_data, ReliabilityPolicy.BEST_EFFORT), (5, ReliabilityPolicy.RELIABLE)],
)
def test_the_subscription_is_as_reliable_as_the_publisher(graph, camera, qos, reliability):
    send = camera(qos)
    # Nobody reads the overlay, so the attention node does not take the camera.
    graph.until(lambda: camera_readers(graph) == {"gaze_node": reliability}, send)
    points = next_points(graph, send)
    assert points.header.frame_id == "front_optical"
    x, _, z, u, _, _ = cloud_array(points)[0]
    assert u == pytest.approx(159.5 + 160 * x / z, abs=0.01)  # no CameraInfo: 90°


def test_an_unreadable_image_is_reported_and_survived(graph, camera):
    graph.until(lambda: graph.says("/car/gaze_node", "'64FC2' is not"), camera(encoding="64FC2"))
    assert next_points(graph, camera()).width >= 1


def test_deactivating_lets_go_of_the_camera_and_activating_resumes(graph, camera):
    send = camera()
    client = graph.node.create_client(ChangeState, "/car/gaze_node/change_state")
    graph.until(client.service_is_ready)

    def change(transition):
        answer = client.call_async(ChangeState.Request(transition=Transition(id=transition)))
        graph.until(answer.done, send)
        return answer.result().success

    assert change(Transition.TRANSITION_DEACTIVATE)
    graph.until(lambda: not camera_readers(graph) and graph.says("/car/gaze_node", "Not active"))
    assert change(Transition.TRANSITION_ACTIVATE)
    assert next_points(graph, send).width >= 1


def test_motion_needs_no_map_and_takes_a_velocity_with_covariance(graph):
    odometry = "/car/driver_gaze/map/odometry"
    graph.listen({odometry: Odometry})
    fixes = graph.node.create_publisher(NavSatFix, "/car/gps/fix", qos_profile_sensor_data)
    velocities = graph.node.create_publisher(TwistWithCovarianceStamped, "/car/gps/vel", 5)
    start = graph.node.get_clock().now()

    def drive_north():
        now = graph.node.get_clock().now()
        header, north_m = Header(stamp=now.to_msg()), 10e-9 * (now - start).nanoseconds
        velocity = TwistWithCovarianceStamped(header=header)
        velocity.twist.twist.linear.y = 10.0
        velocities.publish(velocity)
        fixes.publish(NavSatFix(header=header, latitude=-33 + north_m / 110_900, longitude=-70.0))

    graph.until(lambda: len(graph.heard[odometry]) > 100, drive_north)
    last = graph.heard[odometry][-1]
    turn = last.pose.pose.orientation
    assert last.twist.twist.linear.x == pytest.approx(10, abs=0.3)
    assert 2 * np.arctan2(turn.z, turn.w) == pytest.approx(np.pi / 2, abs=0.05)
    values = {pair.key: pair.value for pair in graph.status("/car/map_node").values}
    assert float(values["velocity_rate_hz"]) > 0


def test_a_node_that_is_killed_comes_back(graph, camera):
    before = graph.children()["gaze_node"]
    os.kill(before, signal.SIGKILL)
    graph.until(lambda: graph.children().get("gaze_node", before) != before)
    assert next_points(graph, camera()).width >= 1


def test_ctrl_c_leaves_no_process_behind(graph):
    children = graph.children()
    assert set(children) == {"map_node", "gaze_node", "attention_node"}
    graph.process.send_signal(signal.SIGINT)
    assert graph.until_it_ends() == 0
    assert not any(map(is_running, children.values()))
