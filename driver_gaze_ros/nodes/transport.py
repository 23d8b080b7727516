"""Publishing and subscribing between our own nodes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rclpy.node import Node

QUEUE_DEPTH = 5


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


class ExactTimeSynchronizer:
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
