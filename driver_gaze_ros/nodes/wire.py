"""Arrays as ROS messages and back, and the two ways in which our nodes pass them on."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from driver_gaze_ros.context import Floats
from driver_gaze_ros.drives.messages import split_stamp

QUEUE_DEPTH = 5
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


class LazyPublisher:
    """Builds a message only if somebody reads the topic."""

    def __init__(self, node: Node, kind: type, topic: str) -> None:
        self._publisher = node.create_publisher(kind, topic, QUEUE_DEPTH)

    @property
    def wanted(self) -> bool:
        return self._publisher.get_subscription_count() > 0

    def publish(self, build: Callable[..., Any], *arguments: Any) -> None:
        if self.wanted:
            self._publisher.publish(build(*arguments))


class SameStamp:
    """Subscribes to several topics, and calls back with their messages of one stamp, in the
    order of `kinds` (topic to type). A topic among `readers` is read from its bytes by that."""

    def __init__(
        self,
        node: Node,
        kinds: Mapping[str, type],
        callback: Callable[..., None],
        readers: Mapping[str, Callable[[bytes], Any]] | None = None,
    ) -> None:
        self._node, self._topics, self._callback = node, list(kinds), callback
        self._readers = readers or {}
        self._pending: dict[tuple[int, int], dict[str, Any]] = {}
        self._subscriptions = [
            node.create_subscription(
                kind, topic, partial(self._receive, topic), QUEUE_DEPTH, raw=topic in self._readers
            )
            for topic, kind in kinds.items()
        ]

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def _receive(self, topic: str, message: Any) -> None:
        if topic in self._readers:
            message = self._readers[topic](message)
        stamp = message.header.stamp.sec, message.header.stamp.nanosec
        parts = self._pending.setdefault(stamp, {})
        parts[topic] = message
        if len(parts) == len(self._topics):
            del self._pending[stamp]
            self._callback(*(parts[topic] for topic in self._topics))
        elif len(self._pending) > 2 * QUEUE_DEPTH:
            del self._pending[next(iter(self._pending))]
