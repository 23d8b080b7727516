"""A user's detections through the gaze node, and what RViz and the example make of objects."""

import runpy
import time

import numpy as np
import pytest
from live import launched
from onnx_files import save_onnx
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.files import share_dir
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.core.objects import DetectedObject, Detection, DetectionArray
from driver_gaze_ros.drives.bag_writer import write_bag
from driver_gaze_ros.drives.drive import Drive
from driver_gaze_ros.messages import conversions, topics
from driver_gaze_ros.messages.sensors import stamp_of
from driver_gaze_ros.nodes import gaze_node, markers
from driver_gaze_ros.nodes.attention_node import POINT_COLUMNS
from driver_gaze_ros.nodes.runtime import temporary_node

OBJECTS, BOXES = "/driver_gaze/objects", "/driver_gaze/map/object_markers"
IMAGES = (
    np.random.default_rng(0).integers(0, 256, (2, 18, 32, 3), np.uint8).repeat(10, 1).repeat(10, 2)
)
CAR = DetectedObject(3, "vehicle", 400.0, 200.0, 60.0, 40.0, 0.9, 0.1, False)
PERSON = DetectedObject(2**32 - 1, "person", 319.5, 179.5, 16.0, 54.4, 0.9, 0.3, True)


def detections(index):
    return DetectionArray(
        100 + index / 10, (Detection("person", 100 + 3 * index, 90, 10, 40, 1, 7),)
    )


def test_a_replays_frames_get_the_detections_that_follow_them(tmp_path):
    pytest.importorskip("vision_msgs")
    events = [(100 + index / 10, Frame(100 + index / 10, IMAGES[index % 2])) for index in range(40)]
    events += [(100.15 + index / 10, detections(index)) for index in range(40)]
    write_bag(Drive(iter(sorted(events, key=lambda event: event[0]))), tmp_path / "bag")
    arguments = {
        "model": save_onnx(tmp_path / "mine.onnx"),
        "detections_topic": "camera/detections",
    }
    with launched(bag=tmp_path / "bag", **arguments) as graph:
        graph.listen({OBJECTS: PointCloud2, BOXES: MarkerArray, "/driver_gaze/overlay": Image})
        assert graph.until_it_ends() == 0
    exact = [
        [(each.id, round(each.u)) for each in conversions.to_objects(message)]
        == [(7, 100 + round(30 * (stamp_of(message) - 100)))]
        for message in graph.received[OBJECTS]
    ]
    assert sum(exact) > 30  # on a busy machine, some come too late
    assert graph.received[BOXES][-1].markers[2].text.startswith("person #7")
    overlays = map(conversions.image_array, graph.received["/driver_gaze/overlay"])
    assert max((overlay == (0, 230, 255)).all(2).sum() for overlay in overlays) > 100  # in the path


def test_a_frame_waits_for_its_detections_but_not_for_ever(tmp_path, monkeypatch):
    """With plain values in place of the messages, so that this runs without vision_msgs."""
    monkeypatch.setitem(topics.TYPES, "detections", ("sensor_msgs/msg/PointCloud2",))
    monkeypatch.setattr(gaze_node, "to_detections", lambda message, _: message)
    model, published = save_onnx(tmp_path / "mine.onnx"), []
    values = f"model:={model}", "external_detections:=true", "detections_wait_s:=2.0"
    with temporary_node("host", [word for value in values for word in ("-p", value)]) as (
        _,
        spinner,
    ):
        node = gaze_node.GazeNode("gaze_node")
        spinner.add_node(node)
        node.publish = lambda _, prediction: published.append(prediction)

        def until(condition):
            deadline_s = time.monotonic() + 60
            while not condition():
                assert time.monotonic() < deadline_s
                spinner.spin_once(0.01)

        def send_frame(index):
            header = Header(stamp=conversions.time_message(100 + index / 10))
            node.on_image(conversions.image_message(header, IMAGES[index % 2], "rgb8"), 0)
            until(lambda: node.unfinished)

        send_frame(0)
        assert not published
        node.on_detections(detections(0), 0)
        assert [(each.id, round(each.u)) for each in published[0].objects] == [(7, 100)]

        send_frame(10)
        node.set_parameters([Parameter("detections_wait_s", value=0.1)])
        until(lambda: len(published) == 2)
        assert (published[1].objects, published[1].status) == ((), "no_detections")
        assert any("No detections came" in warning for warning in node.health().warnings)
        node.destroy_node()


def test_a_box_stands_in_rviz_where_a_person_of_that_height_would():
    camera = Camera.from_fov((640, 360), 90)
    clear, box, label = markers.vehicle_objects(Header(), [PERSON], camera).markers
    assert clear.action == Marker.DELETEALL
    corners = [(point.x, point.y, point.z) for point in box.points[:3]]
    expected = [(10, 0.25, 2.25), (10, -0.25, 2.25), (10, -0.25, 0.55)]
    assert np.array(corners) == pytest.approx(np.array(expected), abs=0.01)
    assert label.text == "person #4294967295 30%"
    assert len(markers.camera_objects(Header(), [], camera).markers) == 1


def test_the_example_consumer_reads_our_messages(capsys):
    point = np.array([[0.5, 0, 0.5, 640, 180, 1, 1]])
    density = np.array([[0.25, 0.75]], np.float32)
    with temporary_node("host"):
        consumer = runpy.run_path(share_dir() / "examples" / "consumer.py")["Consumer"]()
        consumer.on_objects(conversions.objects_message(Header(), []))
        consumer.on_objects(conversions.objects_message(Header(), [CAR, PERSON]))
        consumer.on_points(conversions.cloud_message(Header(), POINT_COLUMNS, point))
        consumer.on_density(conversions.image_message(Header(), density, "32FC1"))
    assert capsys.readouterr().out.splitlines() == [
        "person 4294967295, in the path, has 30% of attention",
        "vehicle 3, beside the path, has 10% of attention",
        "look at (640, 180), +45° to the right",
        "25% of attention is on the left half",
    ]
