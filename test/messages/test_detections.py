from std_msgs.msg import Header

from driver_gaze_ros.core.objects import OBJECT_FIELDS, DetectedObject
from driver_gaze_ros.messages.conversions import objects_message, to_objects


def test_objects_come_back_from_their_cloud_with_large_ids_whole():
    objects = (
        DetectedObject(2**32 - 1, "person", 10.5, 20.0, 30.0, 40.0, 0.5, 0.25, True),
        DetectedObject(2**24 + 1, "vehicle", 1.0, 2.0, 3.0, 4.0, 1.0, 0.0, False),
    )
    cloud = objects_message(Header(), objects)
    assert tuple(field.name for field in cloud.fields) == OBJECT_FIELDS
    assert to_objects(cloud) == objects
    assert to_objects(objects_message(Header(), ())) == ()
