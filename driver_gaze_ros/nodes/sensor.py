"""Subscribing to somebody else's sensor, whatever type and reliability it offers."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

from driver_gaze_ros.messages import topics
from driver_gaze_ros.messages.cdr import read_image
from driver_gaze_ros.messages.sensors import stamp_of
from driver_gaze_ros.nodes.meters import StreamMeter
from driver_gaze_ros.nodes.runtime import now_s, wall_timer

# Stock Fast DDS loses parts of a raw frame and sends them again. With a shorter queue, the next
# frame pushes out the one that waits for them.
_REPAIR_DEPTH = 5


def message_class(type_name: str) -> Any:
    package, _, name = type_name.rpartition("/")
    return getattr(import_module(package.replace("/", ".")), name)


def image_topic(node: Node) -> str:
    return node.resolve_topic_name(topics.NAMES["image"])


class Sensor:
    """Calls back with each message and its stamp (the node's time, if the driver gave none).

    Best effort loses most large images, while a reliable subscriber hears nothing from a
    best-effort publisher. So this watches the publishers, and is reliable whenever they all are.
    An image comes as `read_image` gives it.
    """

    def __init__(
        self, node: Node, role: str, callback: Callable[[Any, float], None], depth: int = 1
    ) -> None:
        self.meter = StreamMeter()
        self._node, self._role, self._callback, self._depth = node, role, callback, depth
        self._name = topics.NAMES[role]
        if role == "camera_info":
            self._name = topics.camera_info_beside(image_topic(node))
        self.topic = node.resolve_topic_name(self._name)
        self._offer: tuple[str, ReliabilityPolicy, DurabilityPolicy] | None = None
        self._subscription: Subscription | None = None
        self._timer = wall_timer(node, 0.5, self._follow_publishers)
        self._follow_publishers()

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._unsubscribe()

    def silence(self) -> str:
        """Why nothing arrives, and the mend."""
        published = {
            name: types[0]
            for name, types in self._node.get_topic_names_and_types()
            if self._node.count_publishers(name)
        }
        others = topics.candidates(self._role, published)
        if self.topic in others:
            return f"{self.topic} has a publisher, but nothing arrives. Check its driver."
        seen = f" Publishing now: {', '.join(others)}." if others else ""
        return (
            f"Nothing publishes {self._role} messages on {self.topic}. Start the driver, or name "
            f"its topic with {self._role}_topic:=.{seen}"
        )

    def _follow_publishers(self) -> None:
        types = topics.TYPES[self._role]
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        publishers = [publisher for publisher in publishers if publisher.topic_type in types]
        if not publishers and self._offer:
            return
        expected = types[-1] if self.topic.endswith(topics.COMPRESSED) else types[0]
        reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers)
        # A calibration may be sent once and kept for latecomers. Any other old message is stale.
        kept = {p.qos_profile.durability for p in publishers} == {DurabilityPolicy.TRANSIENT_LOCAL}
        latched = kept and self._role == "camera_info"
        offer = (
            publishers[0].topic_type if publishers else expected,
            ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        if offer != self._offer:
            self._subscribe(*offer)
            self._offer = offer

    def _subscribe(
        self, type_name: str, reliability: ReliabilityPolicy, durability: DurabilityPolicy
    ) -> None:
        self._unsubscribe()
        raw, depth = self._role == "image", self._depth
        if type_name == topics.IMAGE and reliability == ReliabilityPolicy.RELIABLE:
            depth = max(depth, _REPAIR_DEPTH)
        self._subscription = self._node.create_subscription(
            message_class(type_name),
            self._name,
            (lambda data: self._receive_image(data, type_name)) if raw else self._receive,
            QoSProfile(depth=depth, reliability=reliability, durability=durability),
            raw=raw,
            # A mismatch is mended within a moment, so rclpy's warning of it would mislead.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )

    def _unsubscribe(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)

    def _receive_image(self, serialised: bytes, type_name: str) -> None:
        if message := read_image(serialised, type_name):
            self._receive(message)

    def _receive(self, message: Any) -> None:
        stamp_s = stamp_of(message) or now_s(self._node)
        self.meter.see(stamp_s)
        self._callback(message, stamp_s)
