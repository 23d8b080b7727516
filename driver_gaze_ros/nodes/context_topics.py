"""A context as standard messages that share one stamp, and back."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import Quaternion
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from sensor_msgs.msg import Image, NavSatFix, NavSatStatus, PointCloud2
from std_msgs.msg import Header

from driver_gaze_ros.core.context import JUNCTION_FIELDS, Context
from driver_gaze_ros.messages import cdr, conversions, names
from driver_gaze_ros.messages.sensors import stamp_of
from driver_gaze_ros.nodes import transport

_JUNCTION_COLUMNS = (*JUNCTION_FIELDS[:2], "z", *JUNCTION_FIELDS[2:])  # RViz needs a z
_PARTS = {
    names.MATCHED_FIX: NavSatFix,
    names.ODOMETRY: Odometry,
    names.ROAD_AHEAD: Path,
    names.JUNCTIONS: PointCloud2,
}
_PATCHES = {names.PATCH: Image, names.ROUTE_PATCH: Image}


class ContextPublisher:
    def __init__(self, node: Node) -> None:
        parts = _PARTS | _PATCHES
        self._to = {
            topic: transport.LazyPublisher(node, kind, topic) for topic, kind in parts.items()
        }

    @property
    def patches_wanted(self) -> bool:
        return any(self._to[topic].wanted for topic in _PATCHES)

    def publish(self, context: Context) -> None:
        header = Header(
            stamp=conversions.time_message(context.stamp_s), frame_id=names.VEHICLE_FRAME
        )
        self._to[names.MATCHED_FIX].publish(_fix, header, context)
        self._to[names.ODOMETRY].publish(_odometry, header, context)
        self._to[names.ROAD_AHEAD].publish(cdr.write_path, header, context.road_ahead)
        self._to[names.JUNCTIONS].publish(_junctions, header, context)
        for topic, patch in zip(_PATCHES, (context.patch, context.route_patch), strict=True):
            if patch is not None:
                self._to[topic].publish(conversions.image_message, header, patch, "mono8")


def subscribe_to_context(
    node: Node, callback: Callable[[Context], None], *, patches: bool
) -> transport.ExactTimeSynchronizer:
    parts = _PARTS | _PATCHES if patches else _PARTS
    return transport.ExactTimeSynchronizer(
        node,
        parts,
        lambda *messages: callback(_context(*messages)),
        {names.ROAD_AHEAD: cdr.read_path},
    )


def yaw_quaternion(yaw_rad: float) -> Quaternion:
    return Quaternion(z=math.sin(yaw_rad / 2), w=math.cos(yaw_rad / 2))


def _fix(header: Header, context: Context) -> NavSatFix:
    status = NavSatStatus(status=NavSatStatus.STATUS_FIX, service=NavSatStatus.SERVICE_GPS)
    lat, lon = float(context.lat), float(context.lon)
    return NavSatFix(header=header, status=status, latitude=lat, longitude=lon, altitude=math.nan)


def _odometry(header: Header, context: Context) -> Odometry:
    message = Odometry(
        header=Header(stamp=header.stamp, frame_id=names.MAP_FRAME), child_frame_id=header.frame_id
    )
    pose, twist = message.pose.pose, message.twist.twist
    pose.position.x, pose.position.y = float(context.east_m), float(context.north_m)
    pose.orientation = yaw_quaternion(context.yaw_rad)
    twist.linear.x, twist.angular.z = float(context.speed_mps), float(context.yaw_rate_radps)
    return message


def _junctions(header: Header, context: Context) -> PointCloud2:
    return conversions.cloud_message(
        header, _JUNCTION_COLUMNS, np.insert(context.junctions, 2, 0, axis=1)
    )


def _context(
    fix: NavSatFix, odometry: Odometry, road: Any, junctions: PointCloud2, *patches: Image
) -> Context:
    pose, twist = odometry.pose.pose, odometry.twist.twist
    return Context(
        stamp_of(odometry),
        fix.latitude,
        fix.longitude,
        pose.position.x,
        pose.position.y,
        2 * math.atan2(pose.orientation.z, pose.orientation.w),
        twist.linear.x,
        twist.angular.z,
        road.points,
        np.delete(conversions.cloud_array(junctions), 2, axis=1),
        *map(conversions.image_array, patches),
    )
