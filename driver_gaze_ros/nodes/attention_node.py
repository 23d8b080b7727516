"""The density in; the saliency image, the overlay, attention points and markers out."""

from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import at_most
from driver_gaze_ros.core.timing import StampedBuffer, StampFilter
from driver_gaze_ros.inference.drawing import overlay_image, saliency_image
from driver_gaze_ros.inference.points import NO_GLIMPSES, find_peaks
from driver_gaze_ros.messages import conversions, names
from driver_gaze_ros.messages.images import ImageReader
from driver_gaze_ros.messages.sensors import stamp_of, to_camera
from driver_gaze_ros.nodes import markers, transport
from driver_gaze_ros.nodes.diagnostics import Diagnostics, Health
from driver_gaze_ros.nodes.meters import LatencyMeter, StreamMeter
from driver_gaze_ros.nodes.runtime import declare, now_s, run, wall_timer
from driver_gaze_ros.nodes.sensor import Sensor
from driver_gaze_ros.nodes.settings import AttentionSettings

POINT_COLUMNS = ("x", "y", "z", "u", "v", "weight")


class AttentionNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.settings = declare(self, AttentionSettings)
        self.saliency = transport.LazyPublisher(self, Image, names.SALIENCY)
        self.overlay = transport.LazyPublisher(self, Image, names.OVERLAY)
        self.points = transport.LazyPublisher(self, PointCloud2, names.ATTENTION_POINTS)
        self.markers = transport.LazyPublisher(self, MarkerArray, names.ATTENTION_MARKERS)
        self.rays = transport.LazyPublisher(self, MarkerArray, names.ATTENTION_RAYS)

        self.densities, self.latency = StreamMeter(), LatencyMeter()
        self.images: Sensor | None = None
        self.frames: StampedBuffer[Any] = StampedBuffer(self.settings.overlay_wait_s)
        self.awaiting_frame: tuple[Image, Floats, Floats] | None = None
        self.stamps, self.read = StampFilter(), ImageReader()
        # Only some models send glimpses. They do so first, and rclpy serves in this order too.
        self.trails: StampedBuffer[Floats] = StampedBuffer(self.settings.overlay_wait_s)
        self.create_subscription(
            PointCloud2, names.GLIMPSES, self.on_glimpses, transport.QUEUE_DEPTH
        )
        transport.ExactTimeSynchronizer(
            self, {names.DENSITY: Image, names.CAMERA_INFO: CameraInfo}, self.on_density
        )
        wall_timer(self, 0.25, self.follow_overlay_readers)
        Diagnostics(self, self.health)

    def on_glimpses(self, message: PointCloud2) -> None:
        self.trails.add(stamp_of(message), conversions.cloud_array(message))

    def on_density(self, message: Image, info: CameraInfo) -> None:
        arrival_s = monotonic()
        self.densities.see(stamp_of(message))
        header, density, camera = message.header, conversions.image_array(message), to_camera(info)
        if camera is None:
            return
        if self.saliency.wanted:
            grey = saliency_image(density, at_most(camera.size, self.settings.saliency_width_px))
            self.saliency.publish(conversions.image_message, header, grey, "mono8")
        if self.images or any(topic.wanted for topic in (self.points, self.markers, self.rays)):
            peaks = find_peaks(
                density, camera.size, self.settings.max_points, self.settings.min_weight
            )
            if (trail := self.trails.pop(stamp_of(message))) is None:
                trail = NO_GLIMPSES
            self.publish_points(header, peaks, trail, camera)
            self.awaiting_frame = message, peaks, trail
            self.publish_overlay()
        self.latency.answered(arrival_s)

    def publish_points(self, header: Header, peaks: Floats, trail: Floats, camera: Camera) -> None:
        rays = camera.rays(peaks[:, :2])
        self.points.publish(
            conversions.cloud_message, header, POINT_COLUMNS, np.hstack([rays, peaks])
        )
        path = camera.rays(trail[:, :2]) if len(trail) else np.empty((0, 3))
        arrows = header, rays, peaks[:, 2], path, self.settings.ray_length_m
        self.markers.publish(markers.camera_rays, *arrows)
        self.rays.publish(markers.vehicle_rays, *arrows)

    def follow_overlay_readers(self) -> None:
        """Receiving the camera is this node's largest cost, and only the overlay needs it."""
        if self.overlay.wanted and not self.images:
            self.images = Sensor(self, "image", self.on_image, depth=2)
        elif self.images and not self.overlay.wanted:
            self.images.close()
            self.images, self.frames = None, StampedBuffer(self.settings.overlay_wait_s)

    def on_image(self, message: Any, stamp_s: float) -> None:
        if (taken_s := self.stamps.stamp(stamp_of(message), now_s(self))) is not None:
            self.frames.add(taken_s, message)
            self.publish_overlay()

    def publish_overlay(self) -> None:
        """Draw the newest density on its own frame, whichever of the two came first."""
        if not self.awaiting_frame:
            return
        density, peaks, trail = self.awaiting_frame
        # A frame without a stamp of its own reached the gaze node at nearly the same time.
        pop = self.frames.pop_nearest if self.stamps.by_arrival else self.frames.pop
        if image := pop(stamp_of(density)):
            self.awaiting_frame = None
            with suppress(InputError):  # the gaze node reports images that cannot be read
                frame, width_px = (
                    self.read(image, stamp_of(density)),
                    self.settings.overlay_width_px,
                )
                picture = overlay_image(
                    frame, conversions.image_array(density), peaks, width_px, trail
                )
                self.overlay.publish(conversions.image_message, density.header, picture, "bgr8")

    def health(self) -> Health:
        health = Health(self.latency.values() | self.densities.values("density"))
        # The gaze node logs the cause, so this is not logged a second time.
        if self.densities.stale or not self.densities.count:
            health.waiting = "No fresh density from the gaze node."
        return health


def main() -> None:
    run("attention_node", AttentionNode)


if __name__ == "__main__":
    main()
