"""Our reading and writing of messages, against rclpy's."""

from array import array

import numpy as np
from builtin_interfaces.msg import Time
from hypothesis import given
from hypothesis import strategies as st
from nav_msgs.msg import Path
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from driver_gaze_ros.messages.cdr import read_image, read_path, write_path
from driver_gaze_ros.messages.topics import COMPRESSED_IMAGE, IMAGE

words = st.text("abé/_", max_size=9)
stamps = st.builds(Time, sec=st.integers(-5, 2**31 - 1), nanosec=st.integers(0, 10**9 - 1))
headers = st.builds(Header, stamp=stamps, frame_id=words)


@given(headers, words, st.binary(max_size=9))
def test_images_are_read_as_rclpy_wrote_them(header, label, data):
    shared = {"header": header, "data": array("B", data)}
    raw = Image(height=3, width=70_000, encoding=label, is_bigendian=1, step=9, **shared)
    for kind, sent in ((IMAGE, raw), (COMPRESSED_IMAGE, CompressedImage(format=label, **shared))):
        read = read_image(serialize_message(sent), kind)
        assert vars(read) == {
            name: getattr(sent, name) for name in sent.get_fields_and_field_types()
        }
        assert read_image(serialize_message(sent)[:14], kind) is None


@given(headers, st.integers(0, 4))
def test_a_path_goes_both_ways_through_rclpy(header, count):
    points = np.random.default_rng(count).normal(size=(count, 2))
    path = deserialize_message(write_path(header, points), Path)
    assert [path.header, *(pose.header for pose in path.poses)] == [header] * (count + 1)
    poses = [(p.pose.position.x, p.pose.position.y, p.pose.orientation.w) for p in path.poses]
    assert poses == [(x, y, 1) for x, y in points]
    read = read_path(serialize_message(path))
    assert read.header == header
    assert np.array_equal(read.points, points)
