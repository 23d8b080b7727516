"""Stamps, arrays and objects to and from the Time, Image and PointCloud2 of our own topics."""

from array import array
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.objects import CLASS_NAMES, OBJECT_FIELDS, DetectedObject
from driver_gaze_ros.messages.sensors import split_stamp

_ENCODINGS = {"mono8": (np.uint8, ()), "bgr8": (np.uint8, (3,)), "32FC1": (np.float32, ())}
_FIELD_TYPES = {"<f4": PointField.FLOAT32, "<u4": PointField.UINT32}
_WHOLE_NUMBERS = ("id", "class", "in_path")
_OBJECT = np.dtype([(name, "<u4" if name in _WHOLE_NUMBERS else "<f4") for name in OBJECT_FIELDS])


def time_message(stamp_s: float) -> Time:
    seconds, nanoseconds = split_stamp(stamp_s)
    return Time(sec=seconds, nanosec=nanoseconds)


def image_message(header: Header, pixels: np.ndarray, encoding: str) -> Image:
    height, width = pixels.shape[:2]
    step = pixels.nbytes // height
    return Image(
        header=header, height=height, width=width, encoding=encoding, step=step, data=_data(pixels)
    )


def image_array(message: Image) -> np.ndarray:
    """The inverse of `image_message`."""
    dtype, channels = _ENCODINGS[message.encoding]
    return np.frombuffer(message.data, dtype).reshape(message.height, message.width, *channels)


def cloud_message(header: Header, columns: Sequence[str], rows: Floats) -> PointCloud2:
    """One point for each of `rows` (N, len(columns)), with a float32 field for each column."""
    return _cloud(header, np.dtype([(name, "<f4") for name in columns]), rows.astype("<f4"))


def cloud_array(message: PointCloud2) -> Floats:
    """The inverse of `cloud_message`."""
    return np.frombuffer(message.data, "<f4").reshape(message.width, len(message.fields))


def objects_message(header: Header, objects: Sequence[DetectedObject]) -> PointCloud2:
    """One point for each object. Its `class` is an index into `CLASS_NAMES`."""
    rows = [(id, CLASS_NAMES.index(name), *rest) for id, name, *rest in map(astuple, objects)]
    return _cloud(header, _OBJECT, np.array(rows, _OBJECT))


def to_objects(message: PointCloud2) -> tuple[DetectedObject, ...]:
    """The inverse of `objects_message`."""
    rows = np.frombuffer(message.data, _OBJECT).tolist()
    return tuple(
        DetectedObject(id, CLASS_NAMES[index], u, v, width, height, score, share, bool(in_path))
        for id, index, u, v, width, height, score, share, in_path in rows
    )


def _cloud(header: Header, point_type: np.dtype, points: np.ndarray) -> PointCloud2:
    """Every field of `point_type` is four bytes wide."""
    fields = [
        PointField(name=name, offset=4 * index, datatype=_FIELD_TYPES[code], count=1)
        for index, (name, code, *_) in enumerate(point_type.descr)
    ]
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=fields,
        point_step=point_type.itemsize,
        row_step=points.nbytes,
        data=_data(points),
        is_dense=True,
    )


def _data(values: np.ndarray) -> array:
    # Given anything else, Humble checks the bytes one by one.
    return array("B", values.tobytes())
