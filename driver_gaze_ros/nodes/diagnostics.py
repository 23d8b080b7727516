"""Reporting a node's health on /diagnostics, and each new trouble once in the log."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from driver_gaze_ros.messages import names
from driver_gaze_ros.nodes.runtime import wall_timer

HARDWARE_ID = "driver_gaze"
_LOG_AFTER_S = 3  # discovery alone can take this long


@dataclass
class Health:
    """`errors` leave the node without its input, and `warnings` degrade its output. Both are
    logged, so their words hold no changing figure. `waiting` says why a sound node is silent."""

    values: dict[str, Any] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    waiting: str = ""


class Diagnostics:
    def __init__(self, node: Node, check: Callable[[], Health]) -> None:
        self._node = node
        self._check = check
        self._lasted_s: dict[str, int] = {}
        self._publisher = node.create_publisher(DiagnosticArray, names.DIAGNOSTICS, 10)
        wall_timer(node, 1.0, self.report)

    def report(self) -> None:
        health = self._check()
        troubles = health.errors + health.warnings
        self._log(troubles)
        level = DiagnosticStatus.WARN if troubles or health.waiting else DiagnosticStatus.OK
        status = DiagnosticStatus(
            name=self._node.get_fully_qualified_name(),
            hardware_id=HARDWARE_ID,
            level=DiagnosticStatus.ERROR if health.errors else level,
            message=" ".join(troubles) or health.waiting or "OK",
            values=[KeyValue(key=key, value=_text(value)) for key, value in health.values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _log(self, troubles: list[str]) -> None:
        self._lasted_s = {trouble: self._lasted_s.get(trouble, 0) + 1 for trouble in troubles}
        for trouble, lasted_s in self._lasted_s.items():
            if lasted_s == _LOG_AFTER_S:
                self._node.get_logger().warning(trouble)


def _text(value: Any) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)
