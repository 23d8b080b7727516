"""What every node's process does: read its parameters, spin, and stop cleanly."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from types import FrameType

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.timer import Timer

from driver_gaze_ros.core.errors import DriverGazeError
from driver_gaze_ros.nodes.environment import EXIT_MISCONFIGURED, use_small_segment
from driver_gaze_ros.nodes.executor import LeanExecutor
from driver_gaze_ros.nodes.settings import Settings, validated


def declare(node: Node, kind: type[Settings]) -> Settings:
    """Declare each field of `kind` as a described, read-only parameter, and check the values."""
    values = {}
    for field in fields(kind):  # type: ignore[arg-type]
        limits = field.metadata["limits"]
        descriptor = ParameterDescriptor(
            description=field.metadata["description"],
            additional_constraints="From {} to {}.".format(*limits) if limits else "",
            read_only=True,
            dynamic_typing=True,  # or ROS would refuse 90 where 90.0 is meant
        )
        values[field.name] = node.declare_parameter(field.name, field.default, descriptor).value
    return validated(kind, values)


def wall_timer(node: Node, period_s: float, callback: Callable[[], None]) -> Timer:
    """A timer that also runs when simulated time stands still."""
    return node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def now_s(node: Node) -> float:
    return node.get_clock().now().nanoseconds * 1e-9


def run(name: str, make_node: Callable[[str], Node], *, sends_frames: bool = False) -> None:
    """Spin a node until it is told to stop. A fault that the user can mend is one line."""
    logger = rclpy.logging.get_logger(name)
    library = logging.getLogger("driver_gaze_ros")
    library.setLevel(logging.INFO)
    library.addHandler(_RosLog(name))
    if not sends_frames:
        use_small_segment()
    node = None
    try:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, _stop)
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = make_node(name)
        LeanExecutor().serve(node)
    except KeyboardInterrupt:
        pass
    except DriverGazeError as error:
        logger.fatal(str(error))
        sys.exit(EXIT_MISCONFIGURED)
    finally:
        _ignore_stops()
        if node:
            node.destroy_node()
        rclpy.try_shutdown()


@contextmanager
def listening(
    name: str, ros_arguments: Sequence[str] = ()
) -> Iterator[tuple[Node, SingleThreadedExecutor]]:
    """A node for a program that watches the graph, and does its own spinning."""
    rclpy.init(args=["--ros-args", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    node, executor = Node(name), SingleThreadedExecutor()
    executor.add_node(node)
    try:
        yield node, executor
    finally:
        node.destroy_node()
        rclpy.try_shutdown()


def _stop(number: int, frame: FrameType | None) -> None:
    _ignore_stops()
    raise KeyboardInterrupt


def _ignore_stops() -> None:
    """Ctrl-C may reach a node twice, from the terminal and from the launch."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)


class _RosLog(logging.Handler):
    """Carries the library's messages to the ROS log."""

    def __init__(self, node_name: str) -> None:
        super().__init__()
        self._logger = rclpy.logging.get_logger(node_name)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.INFO:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())
