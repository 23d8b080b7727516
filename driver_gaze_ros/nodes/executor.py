"""Spinning a node for less. rclpy builds its whole wait set anew, twice, for every callback."""

from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.subscription import Subscription
from rclpy.waitable import Waitable

_CLOCK_REST_S = 0.02
_EVENT_REST_S = 1.0


class LeanExecutor(SingleThreadedExecutor):
    """Leaves two things out of most waits: /clock, which may beat at 1 kHz while only its newest
    message counts, and the QoS events, which are most of a wait set and only ever log."""

    def __init__(self) -> None:
        super().__init__()
        self._due_s: WeakKeyDictionary[Any, float] = WeakKeyDictionary()

    def serve(self, node: Node) -> None:
        """Spin until a callback or a signal raises."""
        self.add_node(node)
        # Without a timeout, a wait that leaves /clock out could last until the next frame.
        timeout_s = _CLOCK_REST_S if node.get_parameter("use_sim_time").value else None
        while True:
            self.spin_once(timeout_s)

    def can_execute(self, entity: Any) -> bool:
        is_clock = isinstance(entity, Subscription) and entity.topic == "/clock"
        if is_clock or isinstance(entity, Waitable):
            if (now_s := monotonic()) < self._due_s.get(entity, 0.0):
                return False
            self._due_s[entity] = now_s + (_CLOCK_REST_S if is_clock else _EVENT_REST_S)
        return super().can_execute(entity)
