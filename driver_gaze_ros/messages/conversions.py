"""Stamps and NumPy arrays to and from the Time, Image and PointCloud2 that our nodes exchange."""

from array import array
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.messages.sensors import split_stamp

_ENCODINGS = {"mono8": (np.uint8, ()), "bgr8": (np.uint8, (3,)), "32FC1": (np.float32, ())}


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
    step = 4 * len(columns)
    return PointCloud2(
        header=header,
        height=1,
        width=len(rows),
        fields=[
            PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, name in enumerate(columns)
        ],
        point_step=step,
        row_step=step * len(rows),
        data=_data(rows.astype("<f4")),
        is_dense=True,
    )


def cloud_array(message: PointCloud2) -> Floats:
    """The inverse of `cloud_message`."""
    return np.frombuffer(message.data, "<f4").reshape(message.width, len(message.fields))


def _data(values: np.ndarray) -> array:
    # Given anything else, Humble checks the bytes one by one.
    return array("B", values.tobytes())
