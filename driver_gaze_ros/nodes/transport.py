"""Publishing and subscribing between our own nodes.

We define no message types. A map context travels as several standard messages that share a stamp.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import Quaternion
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from sensor_msgs.msg import Image, NavSatFix, NavSatStatus, PointCloud2
from std_msgs.msg import Header

from driver_gaze_ros.core.context import JUNCTION_FIELDS, Context, Floats
from driver_gaze_ros.messages import cdr, conversions, names
from driver_gaze_ros.messages.sensors import stamp_of

QUEUE_DEPTH = 5

_UNKNOWN_VARIANCE = 1e6
_JUNCTION_COLUMNS = (*JUNCTION_FIELDS[:2], "z", *JUNCTION_FIELDS[2:])  # RViz needs a z
_CONTEXT_TOPICS = {
    names.MATCHED_FIX: NavSatFix,
    names.ODOMETRY: Odometry,
    names.ROAD_AHEAD: Path,
    names.JUNCTIONS: PointCloud2,
}
_PATCH_TOPICS = {names.PATCH: Image, names.ROUTE_PATCH: Image}


class LazyPublisher:
    """Builds a message only if the topic has a subscriber."""

    def __init__(self, node: Node, message_type: type, topic: str) -> None:
        self._publisher = node.create_publisher(message_type, topic, QUEUE_DEPTH)

    @property
    def has_subscribers(self) -> bool:
        return self._publisher.get_subscription_count() > 0

    def publish(self, build: Callable[..., Any], *arguments: Any) -> None:
        if self.has_subscribers:
            self._publisher.publish(build(*arguments))


class ExactTimeSynchronizer:
    """Subscribes to several topics, and calls back with their messages of one stamp.

    `types` maps each topic to its message type, in the order of the callback's arguments. A topic
    in `deserialisers` is received as bytes, and converted by that function.
    """

    def __init__(
        self,
        node: Node,
        types: Mapping[str, type],
        callback: Callable[..., None],
        deserialisers: Mapping[str, Callable[[bytes], Any]] | None = None,
    ) -> None:
        self._node, self._topics, self._callback = node, list(types), callback
        self._deserialisers = deserialisers or {}
        self._pending: dict[tuple[int, int], dict[str, Any]] = {}
        self._subscriptions = [
            node.create_subscription(
                message_type,
                topic,
                partial(self._receive, topic),
                QUEUE_DEPTH,
                raw=topic in self._deserialisers,
            )
            for topic, message_type in types.items()
        ]

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def _receive(self, topic: str, message: Any) -> None:
        if topic in self._deserialisers:
            message = self._deserialisers[topic](message)
        stamp = message.header.stamp.sec, message.header.stamp.nanosec
        messages = self._pending.setdefault(stamp, {})
        messages[topic] = message
        if len(messages) == len(self._topics):
            del self._pending[stamp]
            self._callback(*(messages[topic] for topic in self._topics))
        elif len(self._pending) > 2 * QUEUE_DEPTH:
            oldest = next(iter(self._pending))
            del self._pending[oldest]


class ContextPublisher:
    def __init__(self, node: Node) -> None:
        types = _CONTEXT_TOPICS | _PATCH_TOPICS
        self._publishers = {
            topic: LazyPublisher(node, message_type, topic) for topic, message_type in types.items()
        }

    @property
    def has_patch_subscribers(self) -> bool:
        return any(self._publishers[topic].has_subscribers for topic in _PATCH_TOPICS)

    def publish(self, context: Context) -> None:
        header = Header(
            stamp=conversions.time_message(context.stamp_s), frame_id=names.VEHICLE_FRAME
        )
        self._publishers[names.MATCHED_FIX].publish(_fix_message, header, context)
        self._publishers[names.ODOMETRY].publish(_odometry_message, header, context)
        self._publishers[names.ROAD_AHEAD].publish(cdr.write_path, header, context.road_ahead)
        self._publishers[names.JUNCTIONS].publish(_junctions_message, header, context)
        for topic, patch in zip(_PATCH_TOPICS, (context.patch, context.route_patch), strict=True):
            if patch is not None:
                self._publishers[topic].publish(conversions.image_message, header, patch, "mono8")


def subscribe_to_context(
    node: Node, callback: Callable[[Context], None], *, patches: bool
) -> ExactTimeSynchronizer:
    types = (_CONTEXT_TOPICS | _PATCH_TOPICS) if patches else _CONTEXT_TOPICS
    return ExactTimeSynchronizer(
        node,
        types,
        lambda *messages: callback(_to_context(*messages)),
        {names.ROAD_AHEAD: cdr.read_path},
    )


def yaw_quaternion(yaw_rad: float) -> Quaternion:
    return Quaternion(z=math.sin(yaw_rad / 2), w=math.cos(yaw_rad / 2))


def _fix_message(header: Header, context: Context) -> NavSatFix:
    status = NavSatStatus(status=NavSatStatus.STATUS_FIX, service=NavSatStatus.SERVICE_GPS)
    lat, lon = float(context.lat), float(context.lon)
    fix = NavSatFix(header=header, status=status, latitude=lat, longitude=lon, altitude=math.nan)
    if context.covariance is not None:
        fix.position_covariance = _embedded(context.covariance[:2, :2], [0, 1], size=3)
        fix.position_covariance_type = NavSatFix.COVARIANCE_TYPE_APPROXIMATED
    return fix


def _odometry_message(header: Header, context: Context) -> Odometry:
    message = Odometry(
        header=Header(stamp=header.stamp, frame_id=names.MAP_FRAME), child_frame_id=header.frame_id
    )
    pose, twist = message.pose.pose, message.twist.twist
    pose.position.x, pose.position.y = float(context.east_m), float(context.north_m)
    pose.orientation = yaw_quaternion(context.yaw_rad)
    twist.linear.x, twist.angular.z = float(context.speed_mps), float(context.yaw_rate_radps)
    if context.covariance is not None:
        # The axes are x, y, z, roll, pitch and yaw.
        message.pose.covariance = _embedded(context.covariance[:3, :3], [0, 1, 5], size=6)
        message.twist.covariance = _embedded(context.covariance[3:, 3:], [0, 5], size=6)
    return message


def _embedded(covariance: Floats, axes: list[int], size: int) -> Floats:
    """(size * size,): the covariance of those axes, with the others marked as unknown."""
    full = np.eye(size) * _UNKNOWN_VARIANCE
    full[np.ix_(axes, axes)] = covariance
    return full.ravel()


def _junctions_message(header: Header, context: Context) -> PointCloud2:
    return conversions.cloud_message(
        header, _JUNCTION_COLUMNS, np.insert(context.junctions, 2, 0, axis=1)
    )


def _to_context(
    fix: NavSatFix, odometry: Odometry, road: Any, junctions: PointCloud2, *patches: Image
) -> Context:
    pose, twist = odometry.pose.pose, odometry.twist.twist
    yaw_rad = 2 * math.atan2(pose.orientation.z, pose.orientation.w)
    return Context(
        stamp_of(odometry),
        fix.latitude,
        fix.longitude,
        pose.position.x,
        pose.position.y,
        yaw_rad,
        twist.linear.x,
        twist.angular.z,
        road.points,
        np.delete(conversions.cloud_array(junctions), 2, axis=1),
        *map(conversions.image_array, patches),
    )
