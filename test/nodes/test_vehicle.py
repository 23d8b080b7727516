"""The real processes, fed by publishers such as a vehicle has."""

import os
import signal
import time

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TwistStamped, TwistWithCovarianceStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from live import is_running, launched
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, NavSatFix, PointCloud2
from std_msgs.msg import Header

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.inference.camera_health import blind_density
from driver_gaze_ros.messages.conversions import (
    cloud_array,
    image_array,
    image_message,
    time_message,
)
from driver_gaze_ros.messages.sensors import camera_fields, stamp_of

POINTS, CAMERA = "/car/driver_gaze/attention_points", "/front/image"
GAZE, DENSITY = "/car/gaze_node", "/car/driver_gaze/density"
SALIENCY = "/car/driver_gaze/saliency"


@pytest.fixture(scope="module")
def graph():
    with launched(namespace="car", image_topic=CAMERA) as graph:
        graph.listen({POINTS: PointCloud2, DENSITY: Image})
        yield graph


@pytest.fixture
def camera(graph, town):
    """Make a publisher, and give a function that sends a frame through it."""
    publishers = []

    def start(qos=5, topic=CAMERA, encoding="rgb8"):
        publishers.append(publisher := graph.node.create_publisher(Image, topic, qos))
        scene, random = town.drive.render(0)[::2, ::2], np.random.default_rng(0)

        def send(image=None, stamp=None):
            if image is None:
                image = scene | random.integers(0, 2, scene.shape, np.uint8)
            stamp = stamp or graph.node.get_clock().now().to_msg()
            header = Header(stamp=stamp, frame_id="front_optical")
            publisher.publish(image_message(header, image, encoding))

        return send

    yield start
    for publisher in publishers:
        graph.node.destroy_publisher(publisher)


def next_points(graph, send):
    count = len(graph.received[POINTS])
    graph.until(lambda: len(graph.received[POINTS]) > count + 2, send)
    return graph.received[POINTS][-1]


def camera_subscribers(graph):
    subscribers = graph.node.get_subscriptions_info_by_topic(CAMERA)
    return {subscriber.node_name: subscriber.qos_profile.reliability for subscriber in subscribers}


def test_a_missing_camera_is_named_once_with_the_fix(graph, camera):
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
    # The overlay has no subscriber, so the attention node does not subscribe to the camera.
    graph.until(lambda: camera_subscribers(graph) == {"gaze_node": reliability}, send)
    points = next_points(graph, send)
    assert points.header.frame_id == "front_optical"
    x, _, z, u, *_ = cloud_array(points)[0]
    assert u == pytest.approx(159.5 + 160 * x / z, abs=0.01)  # no CameraInfo: 90°


def test_parameters_change_while_the_graph_runs(graph, camera):
    send, refusal = camera(), graph.refusal
    assert "from 10 to 170" in refusal(GAZE, fov_deg=500.0)
    assert "right or left" in refusal(GAZE, traffic_side="middle")
    assert "read-only" in refusal(GAZE, model="mean_prior")
    assert not refusal(GAZE, fov_deg=60, straight_ahead_u=0.2)
    x, _, z, u, *_ = cloud_array(next_points(graph, send))[0]
    assert u == pytest.approx(159.5 + 160 / np.tan(np.pi / 6) * x / z, abs=0.01)
    graph.until(lambda: graph.says(GAZE, "Set both"), send)

    assert not refusal(GAZE, straight_ahead_v=0.5)
    black = np.zeros((180, 320, 3), np.uint8)  # which gives the prior, about straight ahead
    graph.until(lambda: cloud_array(graph.received[POINTS][-1])[0, 3] < 90, lambda: send(black))
    assert not refusal(GAZE, fov_deg=90, straight_ahead_u=-1, straight_ahead_v=-1)

    assert not refusal("/car/map_node", rate_hz=25)
    graph.listen({SALIENCY: Image})
    assert not refusal("/car/attention_node", saliency_width_px=64)
    graph.until(lambda: 64 in [message.width for message in graph.received[SALIENCY]], send)


@pytest.mark.parametrize(("topic", "node"), [(CAMERA, GAZE), ("/car/gps/fix", "/car/map_node")])
def test_a_topic_of_another_type_is_named_and_not_subscribed_to(graph, topic, node):
    publisher = graph.node.create_publisher(TwistStamped, topic, 5)
    graph.until(lambda: graph.says(node, f"{topic} is published as geometry_msgs/msg/TwistStamped"))
    assert graph.status(node).level != DiagnosticStatus.OK
    graph.until(lambda: not graph.node.get_subscriptions_info_by_topic(topic))
    graph.node.destroy_publisher(publisher)
    graph.until(lambda: graph.node.get_subscriptions_info_by_topic(topic))


def test_two_publishers_on_the_camera_topic_are_a_warning(graph, camera):
    send, second = camera(), graph.node.create_publisher(Image, CAMERA, 5)

    def warns():
        return graph.says(GAZE, f"{CAMERA} has 2 publishers (/listener, /listener)")

    graph.until(lambda: warns() and graph.status(GAZE).level == DiagnosticStatus.WARN, send)
    graph.node.destroy_publisher(second)
    graph.until(lambda: not warns(), send)


def test_an_unreadable_image_is_reported_and_survived(graph, camera):
    graph.until(lambda: graph.says("/car/gaze_node", "'64FC2' is not"), camera(encoding="64FC2"))
    assert next_points(graph, camera()).width >= 1


@pytest.mark.parametrize(("fault", "gain"), [("black", 0), ("frozen", 1)])
def test_a_blind_camera_gives_the_mean_prior_and_recovers(graph, camera, town, fault, gain):
    send, image = camera(), gain * town.drive.render(0)[::2, ::2]
    next_points(graph, send)
    seeing = image_array(graph.received[DENSITY][-1])
    prior = blind_density(Camera.from_fov((320, 180), 90), np.zeros(2), seeing.shape)

    def is_blind():
        return np.allclose(image_array(graph.received[DENSITY][-1]), prior, rtol=1e-3)

    assert not is_blind()
    graph.until(lambda: graph.says(GAZE, fault) and is_blind(), lambda: send(image))
    assert graph.status(GAZE).level == DiagnosticStatus.ERROR
    graph.until(lambda: not graph.says(GAZE, fault) and not is_blind(), send)


def test_frames_without_stamps_get_every_output_under_their_time_of_arrival(graph, camera):
    send, overlays, start_s = camera(), [], time.time()
    subscriber = graph.node.create_subscription(
        Image, "/car/driver_gaze/overlay", overlays.append, 5
    )
    graph.until(lambda: len(overlays) > 2 and graph.says(GAZE, "zero"), lambda: send(stamp=Time()))
    graph.node.destroy_subscription(subscriber)
    stamps_s = list(map(stamp_of, overlays))
    assert start_s < stamps_s[0] < stamps_s[-1] < time.time()
    graph.until(lambda: set(stamps_s) <= set(map(stamp_of, graph.received[POINTS])))


def test_a_new_resolution_is_followed_under_a_calibration_that_was_sent_once(graph, camera, town):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    info = graph.node.create_publisher(CameraInfo, "/front/camera_info", latched)
    info.publish(CameraInfo(**camera_fields(Camera((640, 360), 500, 500, 319.5, 179.5))))
    send, square = camera(), town.drive.render(0)[::3, 140:500:3]
    graph.until(lambda: graph.value(GAZE, "calibrated") == "True", send)
    x, _, z, u, *_ = cloud_array(next_points(graph, send))[0]
    assert u == pytest.approx(159.5 + 250 * x / z, abs=0.01)
    graph.until(lambda: graph.says(GAZE, "another shape"), lambda: send(square))
    x, _, z, u, *_ = cloud_array(next_points(graph, lambda: send(square)))[0]
    assert u == pytest.approx(59.5 + 500 / 3 * x / z, abs=0.01)
    graph.node.destroy_publisher(info)


def test_a_second_graph_in_another_namespace_uses_its_own_camera(graph, camera):
    theirs = "/van/driver_gaze/attention_points"
    front, rear = camera(), camera(topic="/van/camera/image_raw")
    with launched(beside=graph, namespace="van") as van:
        van.listen({theirs: PointCloud2})
        van.until(
            lambda: van.received[theirs] and van.status("/van/gaze_node"), lambda: (front(), rear())
        )
        next_points(graph, lambda: (front(), rear()))
    assert not set(map(stamp_of, van.received[theirs])) & set(map(stamp_of, graph.received[POINTS]))


def test_invalid_transitions_fail_and_valid_ones_release_and_resume_the_camera(graph, camera):
    send = camera()
    client = graph.node.create_client(ChangeState, "/car/gaze_node/change_state")
    graph.until(client.service_is_ready)

    def change(transition):
        future = client.call_async(ChangeState.Request(transition=Transition(id=transition)))
        graph.until(future.done, send)
        return future.result().success

    pid = graph.children()["gaze_node"]
    invalid = Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE, 0, 10, 255
    assert not any(map(change, invalid))
    assert change(Transition.TRANSITION_DEACTIVATE)
    assert not change(Transition.TRANSITION_DEACTIVATE)
    graph.until(
        lambda: not camera_subscribers(graph) and graph.says("/car/gaze_node", "Not active")
    )
    assert change(Transition.TRANSITION_ACTIVATE)
    assert graph.children()["gaze_node"] == pid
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

    graph.until(lambda: len(graph.received[odometry]) > 100, drive_north)
    last = graph.received[odometry][-1]
    turn = last.pose.pose.orientation
    assert last.twist.twist.linear.x == pytest.approx(10, abs=0.3)
    assert 2 * np.arctan2(turn.z, turn.w) == pytest.approx(np.pi / 2, abs=0.05)
    values = {pair.key: pair.value for pair in graph.status("/car/map_node").values}
    assert float(values["velocity_rate_hz"]) > 0


def test_saliency_outlasts_the_map_node_and_context_returns_on_another_clock(graph, camera):
    send, fixes = camera(), graph.node.create_publisher(NavSatFix, "/car/gps/fix", 5)

    def drive():
        send()
        header = Header(stamp=time_message(time.time() + 18))  # GPS time
        fixes.publish(NavSatFix(header=header, latitude=-33.0, longitude=-70.0))

    def has_context():
        return graph.value(GAZE, "context") == "True"

    graph.until(lambda: has_context() and float(graph.value(GAZE, "clock_offset_s")) < -17, drive)
    map_node = graph.children()["map_node"]
    os.kill(map_node, signal.SIGSTOP)  # gone, and not yet started again
    try:
        graph.until(lambda: graph.says(GAZE, "No fresh context"), drive)
        assert next_points(graph, drive).width >= 1
    finally:
        os.kill(map_node, signal.SIGKILL)
    graph.until(has_context, drive)


@pytest.mark.parametrize("node", ["gaze_node", "attention_node"])
def test_a_node_that_is_killed_comes_back(graph, camera, node):
    before = graph.children()[node]
    os.kill(before, signal.SIGKILL)
    graph.until(lambda: graph.children().get(node, before) != before)
    assert next_points(graph, camera()).width >= 1


def test_ctrl_c_leaves_no_process_behind(graph):
    children = graph.children()
    assert set(children) == {"map_node", "gaze_node", "attention_node"}
    graph.process.send_signal(signal.SIGINT)
    assert graph.until_it_ends() == 0
    assert not any(map(is_running, children.values()))
