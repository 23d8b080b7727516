from types import SimpleNamespace

import pytest
from std_msgs.msg import Header

from driver_gaze_ros.core.objects import OBJECT_FIELDS, DetectedObject, Detection
from driver_gaze_ros.drives.bag_reader import typestore
from driver_gaze_ros.messages.conversions import objects_message, to_objects
from driver_gaze_ros.messages.sensors import to_detections
from driver_gaze_ros.messages.topics import DETECTIONS

OBJECTS = (
    DetectedObject(2**32 - 1, "person", 10.5, 20.0, 30.0, 40.0, 0.5, 0.25, True),
    DetectedObject(2**24 + 1, "vehicle", 1.0, 2.0, 3.0, 4.0, 1.0, 0.0, False),
)


def test_objects_come_back_from_their_cloud_with_large_ids_whole():
    cloud = objects_message(Header(), OBJECTS)
    assert tuple(field.name for field in cloud.fields) == OBJECT_FIELDS
    assert to_objects(cloud) == OBJECTS
    assert to_objects(objects_message(Header(), ())) == ()


def test_ros_own_reader_reads_the_objects():
    reader = pytest.importorskip("sensor_msgs_py.point_cloud2")
    points = reader.read_points(objects_message(Header(), OBJECTS))
    assert points[["id", "class", "u", "in_path"]].tolist()[0] == (2**32 - 1, 0, 10.5, 1)


def test_a_box_takes_its_likeliest_class_and_one_without_any_is_left_out():
    def detection(**scores):
        hypotheses = [SimpleNamespace(class_id=k, score=v) for k, v in scores.items()]
        centre = SimpleNamespace(position=SimpleNamespace(x=1, y=2))
        return SimpleNamespace(
            results=[SimpleNamespace(hypothesis=each) for each in hypotheses],
            bbox=SimpleNamespace(center=centre, size_x=3, size_y=4),
            id="9",
        )

    message = SimpleNamespace(detections=[detection(), detection(car=0.2, person=0.7)])
    assert to_detections(message, 0).detections == (Detection("person", 1, 2, 3, 4, 0.7, "9"),)


def test_the_bag_reader_reads_what_vision_msgs_writes():
    real = pytest.importorskip("vision_msgs.msg")
    from rclpy.serialization import serialize_message

    hypothesis = real.ObjectHypothesis(class_id="car", score=0.5)
    detection = real.Detection2D(
        results=[real.ObjectHypothesisWithPose(hypothesis=hypothesis)],
        bbox=real.BoundingBox2D(
            center=real.Pose2D(position=real.Point2D(x=1.0, y=2.0)), size_x=3.0, size_y=4.0
        ),
        id="12",
    )
    message = real.Detection2DArray(detections=[detection] * 2)
    from_bag = typestore().deserialize_cdr(serialize_message(message), DETECTIONS)
    for read in (message, from_bag):
        assert to_detections(read, 0).detections == (Detection("car", 1, 2, 3, 4, 0.5, "12"),) * 2
