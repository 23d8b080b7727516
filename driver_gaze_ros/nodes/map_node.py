"""GPS in; the matched pose, the road ahead and the patches out."""

from pathlib import Path
from time import monotonic
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import NavSatFix
from visualization_msgs.msg import MarkerArray

from driver_gaze_ros.core.timing import FixClock
from driver_gaze_ros.messages import names
from driver_gaze_ros.messages.sensors import to_fix, to_velocity
from driver_gaze_ros.nodes.context_topics import ContextPublisher
from driver_gaze_ros.nodes.diagnostics import Diagnostics, Health
from driver_gaze_ros.nodes.markers import RoadMarkers
from driver_gaze_ros.nodes.meters import LatencyMeter
from driver_gaze_ros.nodes.runtime import declare, now_s, run, wall_timer
from driver_gaze_ros.nodes.sensor import Sensor
from driver_gaze_ros.nodes.settings import MapSettings
from driver_gaze_ros.nodes.transport import LazyPublisher
from driver_gaze_ros.streets.load import load_map
from driver_gaze_ros.streets.tracker import Tracker

_ROADS_PERIOD_S = 0.1


class MapNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        settings = declare(self, MapSettings)
        self.road_map = load_map(Path(settings.map).expanduser()) if settings.map else None
        self.tracker = Tracker(self.road_map, settings.patch_style)
        self.fix_clock = FixClock()
        self.latency = LatencyMeter()
        self.published_s: float | None = None
        self.on_road = self.has_position = False

        self.contexts = ContextPublisher(self)
        self.fixes = Sensor(self, "fix", self.on_fix, depth=10)
        self.velocities = Sensor(self, "velocity", self.on_velocity, depth=10)
        self.between_fixes = wall_timer(self, 1 / settings.rate_hz, self.on_tick)
        if self.road_map:
            self.road_markers = RoadMarkers(self.road_map)
            self.roads = LazyPublisher(self, MarkerArray, names.ROADS)
            wall_timer(self, _ROADS_PERIOD_S, self.publish_roads)
        Diagnostics(self, self.health)

    def on_fix(self, message: NavSatFix, stamp_s: float) -> None:
        arrival_s = monotonic()
        fix = to_fix(message, stamp_s)
        self.has_position = fix is not None
        # A repeated fix must not pass for a fresh one, nor a late one turn the clock back.
        if fix and self.tracker.add_fix(fix):
            self.fix_clock.see_fix(stamp_s, now_s(self))
            self.publish(stamp_s, arrival_s)
            self.between_fixes.reset()

    def on_velocity(self, message: Any, stamp_s: float) -> None:
        if velocity := to_velocity(message, stamp_s):
            self.tracker.add_velocity(velocity)

    def on_tick(self) -> None:
        stamp_s = self.fix_clock.stamp_at(now_s(self))
        if stamp_s is not None and stamp_s != self.published_s:
            self.publish(stamp_s, monotonic())

    def publish(self, stamp_s: float, arrival_s: float) -> None:
        self.published_s = stamp_s
        context = self.tracker.context(stamp_s, patches=self.contexts.patches_wanted)
        self.on_road = context is not None and context.on_road
        if context:
            self.contexts.publish(context)
            self.latency.answered(arrival_s)

    def publish_roads(self) -> None:
        if self.published_s is None or not self.roads.wanted:
            return
        if context := self.tracker.context(self.published_s):
            self.roads.publish(self.road_markers.at, context)

    def health(self) -> Health:
        health = Health(
            self.latency.values()
            | self.fixes.meter.values("fix")
            | self.velocities.meter.values("velocity")
            | {"on_road": self.on_road},
            warnings=[fault.message for fault in self.tracker.faults()],
        )
        # A receiver, or a player, may take a while to send its first fix.
        expected = not self.fixes.meter.count and self.count_publishers(self.fixes.topic)
        if self.fixes.meter.stale and not expected:
            health.warnings = [self.fixes.silence()]
        elif not self.fixes.meter.count:
            health.waiting = f"Waiting for the first fix on {self.fixes.topic}."
        elif not self.has_position:
            health.warnings.append(f"The receiver on {self.fixes.topic} has no usable position.")
        return health


def main() -> None:
    run("map_node", MapNode)


if __name__ == "__main__":
    main()
