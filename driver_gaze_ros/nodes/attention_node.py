"""Subscribes to the density and objects, and publishes saliency, overlay, points and markers."""

from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import at_most
from driver_gaze_ros.core.objects import DetectedObject
from driver_gaze_ros.core.timing import StampedBuffer, StampFilter
from driver_gaze_ros.inference.drawing import overlay_image, saliency_image
from driver_gaze_ros.inference.points import NO_GLIMPSES, PointTracker
from driver_gaze_ros.messages import conversions, names
from driver_gaze_ros.messages.images import ImageReader
from driver_gaze_ros.messages.sensors import stamp_of, to_camera
from driver_gaze_ros.nodes import markers, transport
from driver_gaze_ros.nodes.diagnostics import Diagnostics, Health, LatencyMeter, StreamMeter
from driver_gaze_ros.nodes.runtime import declare, now_s, run, wall_timer
from driver_gaze_ros.nodes.sensor import Sensor
from driver_gaze_ros.nodes.settings import AttentionSettings

POINT_COLUMNS = ("x", "y", "z", "u", "v", "weight", "id")
_FRAME_BUFFER_BYTES = 48 << 20
_MIN_BUFFERED_FRAMES = 6


class PendingOverlay(NamedTuple):
    """What is to be drawn, once the frame with this header has arrived too."""

    header: Header
    density: Floats
    peaks: Floats
    glimpses: Floats
    objects: tuple[DetectedObject, ...]


class FrameBuffer(StampedBuffer[Any]):
    """Image messages that wait for their densities, in bounded memory.

    The gaze node starts on its newest frame as it publishes a density. So however slow the model,
    the next density is for a frame that arrived at about the time of the last one or, after a
    pause, for a recent frame. A full buffer keeps those, and drops the frames between them.
    """

    def __init__(self, span_s: float) -> None:
        super().__init__(span_s)
        self._capacity = _MIN_BUFFERED_FRAMES
        self._has_overflowed = False

    def add(self, stamp_s: float, item: Any) -> None:
        super().add(stamp_s, item)
        self._capacity = max(_FRAME_BUFFER_BYTES // max(len(item.data), 1), _MIN_BUFFERED_FRAMES)
        if len(self._items) > self._capacity:
            self._has_overflowed = True
            recent = self._capacity // 3
            self._drop(slice(self._capacity - recent, -recent))

    def expect_next_density(self) -> None:
        """Call when a density has arrived, to make room for the frames that follow it."""
        if self._has_overflowed:
            self._has_overflowed = False
            self._drop(slice(-(self._capacity // 3)))

    def _drop(self, indices: slice) -> None:
        del self._stamps[indices], self._items[indices]


class AttentionNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.settings = declare(self, AttentionSettings, self.on_settings)
        self.tracker = PointTracker(self.settings.max_points, self.settings.min_weight)
        self.saliency = transport.LazyPublisher(self, Image, names.SALIENCY)
        self.overlay = transport.LazyPublisher(self, Image, names.OVERLAY)
        self.points = transport.LazyPublisher(self, PointCloud2, names.ATTENTION_POINTS)
        self.markers = transport.LazyPublisher(self, MarkerArray, names.ATTENTION_MARKERS)
        self.rays = transport.LazyPublisher(self, MarkerArray, names.ATTENTION_RAYS)
        self.boxes = transport.LazyPublisher(self, MarkerArray, names.OBJECT_MARKERS)
        self.map_boxes = transport.LazyPublisher(self, MarkerArray, names.MAP_OBJECT_MARKERS)

        self.densities, self.latency = StreamMeter(), LatencyMeter()
        self.images: Sensor | None = None
        self.frames = FrameBuffer(self.settings.overlay_wait_s)
        self.pending: PendingOverlay | None = None
        self.stamps, self.to_frame = StampFilter(), ImageReader()
        # Only some models send glimpses. They do so first, and rclpy serves in this order too.
        self.glimpses: StampedBuffer[Floats] = StampedBuffer(self.settings.overlay_wait_s)
        self.create_subscription(
            PointCloud2, names.GLIMPSES, self.on_glimpses, transport.QUEUE_DEPTH
        )
        types = {names.DENSITY: Image, names.CAMERA_INFO: CameraInfo, names.OBJECTS: PointCloud2}
        transport.ExactTimeSynchronizer(self, types, self.on_density)
        wall_timer(self, 0.25, self.follow_overlay_subscribers)
        Diagnostics(self, self.health)

    def on_settings(self, settings: AttentionSettings) -> None:
        self.settings = settings
        self.tracker.max_points, self.tracker.min_weight = settings.max_points, settings.min_weight

    def on_glimpses(self, message: PointCloud2) -> None:
        self.glimpses.add(stamp_of(message), conversions.cloud_array(message))

    def on_density(self, message: Image, info: CameraInfo, cloud: PointCloud2) -> None:
        arrival_s = monotonic()
        self.densities.add(stamp_of(message))
        header, density, camera = message.header, conversions.image_array(message), to_camera(info)
        if camera is None:
            return
        if self.saliency.has_subscribers:
            grey = saliency_image(density, at_most(camera.size, self.settings.saliency_width_px))
            self.saliency.publish(conversions.image_message, header, grey, "mono8")
        objects = conversions.to_objects(cloud)
        self.boxes.publish(markers.camera_objects, header, objects, camera)
        self.map_boxes.publish(markers.vehicle_objects, header, objects, camera)
        needing_peaks = self.overlay, self.points, self.markers, self.rays
        if any(publisher.has_subscribers for publisher in needing_peaks):
            peaks = self.tracker.update(stamp_of(message), density, camera.size)
            glimpses = self.glimpses.pop(stamp_of(message))
            if glimpses is None:
                glimpses = NO_GLIMPSES
            self.publish_points(header, peaks, glimpses, camera)
            overlay = PendingOverlay(header, density, peaks, glimpses, objects)
            self.pending = overlay if self.images else None  # or it would be stale once they come
            self.publish_overlay()
            self.frames.expect_next_density()
        self.latency.add(arrival_s)

    def publish_points(
        self, header: Header, peaks: Floats, glimpses: Floats, camera: Camera
    ) -> None:
        rays = camera.rays(peaks[:, :2])
        self.points.publish(
            conversions.cloud_message, header, POINT_COLUMNS, np.hstack([rays, peaks])
        )
        path = camera.rays(glimpses[:, :2]) if len(glimpses) else np.empty((0, 3))
        arrows = header, rays, peaks[:, 2], path, self.settings.ray_length_m
        self.markers.publish(markers.camera_rays, *arrows)
        self.rays.publish(markers.vehicle_rays, *arrows)

    def follow_overlay_subscribers(self) -> None:
        """Receiving the camera is this node's largest cost, and only the overlay needs it."""
        if self.overlay.has_subscribers and not self.images:
            self.images = Sensor(self, "image", self.on_image, depth=2)
        elif self.images and not self.overlay.has_subscribers:
            self.images.close()
            self.images = None
            self.frames = FrameBuffer(self.settings.overlay_wait_s)

    def on_image(self, message: Any, stamp_s: float) -> None:
        usable_stamp_s = self.stamps.stamp(stamp_of(message), now_s(self))
        if usable_stamp_s is not None:
            self.frames.add(usable_stamp_s, message)
            self.publish_overlay()

    def publish_overlay(self) -> None:
        """Draw the newest density on its own frame, whichever of the two came first."""
        if self.pending is None:
            return
        header, density, peaks, glimpses, objects = self.pending
        stamp_s = stamp_of(self.pending)
        # A frame without a usable stamp reached the gaze node at nearly the same time.
        pop = self.frames.pop_nearest if self.stamps.by_arrival else self.frames.pop
        message = pop(stamp_s)
        if message is None:
            return
        self.pending = None
        try:
            frame = self.to_frame(message, stamp_s)
            width_px = self.settings.overlay_width_px
            image = overlay_image(frame, density, peaks, width_px, glimpses, objects)
        except InputError:
            return  # the gaze node reports images that cannot be read
        self.overlay.publish(conversions.image_message, header, image, "bgr8")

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
