"""Replays a bag's sensor topics under their usual names."""

from collections.abc import Iterator
from pathlib import Path
from time import monotonic

from rclpy.node import Node
from rosgraph_msgs.msg import Clock

from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.messages import topics
from driver_gaze_ros.messages.conversions import time_message
from driver_gaze_ros.nodes.diagnostics import Diagnostics, Health, LatencyMeter
from driver_gaze_ros.nodes.runtime import declare, run, wall_timer
from driver_gaze_ros.nodes.sensor import message_class
from driver_gaze_ros.nodes.settings import PlayerSettings

_SETTLE_S = 1.0  # for discovery to finish before the first message, and outputs after the last
_MAX_SLEEP_S = 0.02  # also the longest period of /clock
_MAX_LAG_S = 0.2


class PlayerNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.settings = declare(self, PlayerSettings, self.on_settings)
        self.bag = Bag(Path(self.settings.bag).expanduser(), self.settings.chosen_topics)
        self.sensor_publishers = {
            role: self.create_publisher(
                message_class(type_name), topics.default_name(role, type_name), 10
            )
            for role, type_name in self.bag.types.items()
        }
        self.clock_publisher = (
            self.create_publisher(Clock, "/clock", 1) if self.settings.clock else None
        )
        self.lateness = LatencyMeter()
        self.pauses = self.play()
        self.timer = wall_timer(self, _MAX_SLEEP_S, self.step)
        Diagnostics(self, self.health)

    def on_settings(self, settings: PlayerSettings) -> None:
        self.settings = settings

    def step(self) -> None:
        pause_s = next(self.pauses, None)
        if pause_s is None:
            raise SystemExit
        self.timer.timer_period_ns = max(round(pause_s * 1e9), 1)
        self.timer.reset()

    def play(self) -> Iterator[float]:
        """Publish the bag, yielding the length of each pause, so that the node stays responsive."""
        while not self.has_subscribers():
            yield 0.1
        yield _SETTLE_S
        self.get_logger().info(f"Playing {self.bag.path.resolve().name}.")
        while True:
            yield from self.play_once()
            yield _MAX_SLEEP_S
            if not self.settings.loop:
                break
        yield _SETTLE_S
        self.get_logger().info("The bag has ended.")

    def play_once(self) -> Iterator[float]:
        rate, origin_s = self.settings.rate, None
        for time_s, role, data in self.bag.serialised():
            if rate != self.settings.rate:
                rate, origin_s = self.settings.rate, None
            # After a stall, go on from here: a burst to catch up would only be dropped.
            if origin_s is None or monotonic() - (origin_s + time_s / rate) > _MAX_LAG_S:
                origin_s = monotonic() - time_s / rate
            due_s = origin_s + time_s / rate
            while (early_s := due_s - monotonic()) > 0:
                self.publish_clock(time_s - early_s * rate)
                yield min(early_s, _MAX_SLEEP_S)
            self.publish_clock(time_s)
            self.sensor_publishers[role].publish(data)
            self.lateness.add(due_s)
            if early_s < -_MAX_SLEEP_S:  # even when running late, let other callbacks run
                yield 0.0

    def publish_clock(self, time_s: float) -> None:
        if self.clock_publisher:
            self.clock_publisher.publish(Clock(clock=time_message(time_s)))

    def has_subscribers(self) -> bool:
        subscribers = {
            subscription.node_name
            for publisher in self.sensor_publishers.values()
            for subscription in self.get_subscriptions_info_by_topic(publisher.topic_name)
        }
        required = set(self.settings.wait_for.replace(",", " ").split())
        return bool(subscribers) and required <= subscribers

    def health(self) -> Health:
        waiting = "" if self.lateness.outputs.count else "Waiting for subscribers."
        return Health(self.lateness.values() | {"bag": self.bag.path}, waiting=waiting)


def main() -> None:
    run("player_node", PlayerNode, sends_frames=True)


if __name__ == "__main__":
    main()
