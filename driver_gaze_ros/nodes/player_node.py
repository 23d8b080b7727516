"""Replays a bag's sensor topics under their usual names."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from time import monotonic

from rclpy.node import Node
from rosgraph_msgs.msg import Clock

from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.messages import topics
from driver_gaze_ros.messages.conversions import time_message
from driver_gaze_ros.nodes.diagnostics import Diagnostics, Health
from driver_gaze_ros.nodes.meters import LatencyMeter
from driver_gaze_ros.nodes.runtime import declare, run, wall_timer
from driver_gaze_ros.nodes.sensor import message_class
from driver_gaze_ros.nodes.settings import PlayerSettings

_SETTLE_S = 1.0  # for discovery to finish before the first message, and answers after the last
_LONGEST_SLEEP_S = 0.02  # which is also the slowest beat of /clock
_MOST_BEHIND_S = 0.2


class PlayerNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.settings = declare(self, PlayerSettings)
        self.bag = Bag(Path(self.settings.bag).expanduser(), self.settings.chosen_topics)
        self.senders = {
            role: self.create_publisher(message_class(kind), topics.usual_name(role, kind), 10)
            for role, kind in self.bag.types.items()
        }
        self.ticks = self.create_publisher(Clock, "/clock", 1) if self.settings.clock else None
        self.lateness = LatencyMeter()
        self.pauses = self.play()
        self.timer = wall_timer(self, _LONGEST_SLEEP_S, self.step)
        Diagnostics(self, self.health)

    def step(self) -> None:
        pause_s = next(self.pauses, None)
        if pause_s is None:
            raise SystemExit
        self.timer.timer_period_ns = max(round(pause_s * 1e9), 1)
        self.timer.reset()

    def play(self) -> Iterator[float]:
        """Publish the bag, yielding each time to wait, so that the node stays responsive."""
        while not self.is_heard():
            yield 0.1
        yield _SETTLE_S
        self.get_logger().info(f"Playing {self.bag.path}.")
        for _ in count() if self.settings.loop else range(1):
            yield from self.play_once()
            yield _LONGEST_SLEEP_S
        yield _SETTLE_S
        self.get_logger().info("The bag has ended.")

    def play_once(self) -> Iterator[float]:
        rate, origin_s = self.settings.rate, None
        for time_s, role, data in self.bag.serialised():
            # After a stall, go on from here: a burst to catch up would only be dropped.
            if origin_s is None or monotonic() - (origin_s + time_s / rate) > _MOST_BEHIND_S:
                origin_s = monotonic() - time_s / rate
            due_s = origin_s + time_s / rate
            while (early_s := due_s - monotonic()) > 0:
                self.tick(time_s - early_s * rate)
                yield min(early_s, _LONGEST_SLEEP_S)
            self.tick(time_s)
            self.senders[role].publish(data)
            self.lateness.answered(due_s)
            if -early_s > _LONGEST_SLEEP_S:
                yield 0.0

    def tick(self, time_s: float) -> None:
        if self.ticks:
            self.ticks.publish(Clock(clock=time_message(time_s)))

    def is_heard(self) -> bool:
        listeners = {
            subscription.node_name
            for sender in self.senders.values()
            for subscription in self.get_subscriptions_info_by_topic(sender.topic_name)
        }
        return bool(listeners) and listeners >= set(
            self.settings.wait_for.replace(",", " ").split()
        )

    def health(self) -> Health:
        waiting = "" if self.lateness.answers.count else "Waiting for subscribers."
        return Health(self.lateness.values() | {"bag": self.bag.path}, waiting=waiting)


def main() -> None:
    run("player_node", PlayerNode, sends_frames=True)


if __name__ == "__main__":
    main()
