"""Listening to the sensors as the graph would. Nothing is published on their topics."""

import os
from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from driver_gaze_ros.bringup.doctor.heard import Endpoint, Link, Observations, Stream
from driver_gaze_ros.messages import names
from driver_gaze_ros.messages.sensors import stamp_of, to_camera, to_fix, to_velocity
from driver_gaze_ros.nodes.diagnostics import HARDWARE_ID
from driver_gaze_ros.nodes.environment import tuning, use_small_segment
from driver_gaze_ros.nodes.runtime import listening
from driver_gaze_ros.nodes.sensor import Sensor

_NAME = "driver_gaze_doctor"
_ROLES = "image", "camera_info", "fix", "velocity"
_KEPT_IMAGES = 4


def listen(ros_arguments: Sequence[str], duration_s: float) -> Observations:
    os.environ.update(tuning())
    use_small_segment()
    with listening(_NAME, ros_arguments) as (node, executor):
        survey = _Survey(node, duration_s / _KEPT_IMAGES)
        end_s = monotonic() + duration_s
        while (left_s := end_s - monotonic()) > 0:
            executor.spin_once(timeout_sec=left_s)
        return survey.finish()


class _Survey:
    def __init__(self, node: Node, image_period_s: float) -> None:
        self._node, self._image_period_s, self._image_due_s = node, image_period_s, 0.0
        # Deep queues, so that whatever is lost was lost on the way.
        self._sensors = {r: Sensor(node, r, partial(self._on_message, r), 30) for r in _ROLES}
        self._heard = Observations({role: Stream(s.topic) for role, s in self._sensors.items()})
        node.create_subscription(DiagnosticArray, names.DIAGNOSTICS, self._on_diagnostics, 10)

    def finish(self) -> Observations:
        node, heard = self._node, self._heard
        for role, sensor in self._sensors.items():
            stream = heard.streams[role]
            stream.dropped = sensor.meter.dropped
            stream.published = node.count_publishers(sensor.topic) > 0
            stream.silence = sensor.silence()
        ours = node.resolve_topic_name("driver_gaze") + "/"
        outputs = [name for name, _ in node.get_topic_names_and_types() if name.startswith(ours)]
        for topic in (*(stream.topic for stream in heard.streams.values()), *outputs):
            heard.links[topic] = Link(
                _endpoints(node.get_publishers_info_by_topic(topic)),
                _endpoints(node.get_subscriptions_info_by_topic(topic)),
            )
        simulated = node.get_parameter("use_sim_time").value
        heard.lacks_clock = simulated and not node.count_publishers("/clock")
        return heard

    def _on_message(self, role: str, message: Any, stamp_s: float) -> None:
        heard, arrival_s = self._heard, monotonic()
        heard.streams[role].times_s.append((arrival_s, stamp_of(message)))
        if role == "image" and arrival_s >= self._image_due_s:
            heard.images.append(message)
            self._image_due_s = arrival_s + self._image_period_s
        elif role == "camera_info":
            heard.calibration = to_camera(message)
        elif role == "fix" and (fix := to_fix(message, stamp_s)):
            heard.readings.append(fix)
        elif role == "velocity" and (velocity := to_velocity(message, stamp_s)):
            heard.readings.append(velocity)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        namespace = self._node.get_namespace().rstrip("/")
        for status in message.status:
            if status.hardware_id == HARDWARE_ID and status.name.rpartition("/")[0] == namespace:
                self._heard.statuses[status.name] = status.message


def _endpoints(found: Sequence[Any]) -> list[Endpoint]:
    return [
        Endpoint(
            f"{end.node_namespace.rstrip('/')}/{end.node_name}",
            end.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
            end.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
        )
        for end in found
        if end.node_name != _NAME
    ]
