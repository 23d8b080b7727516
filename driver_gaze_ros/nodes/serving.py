"""The gaze node's work while it is active."""

from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from driver_gaze_ros.core.context import Context
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.timing import ClockOffset, FrameClock
from driver_gaze_ros.core.workers import LatestOnlyWorker
from driver_gaze_ros.inference.backends import Sample, load_backend
from driver_gaze_ros.inference.backends.backend import BackendError
from driver_gaze_ros.inference.camera_health import CameraStatus
from driver_gaze_ros.inference.points import GLIMPSE_COLUMNS, find_glimpses
from driver_gaze_ros.inference.preprocessor import FrameState, Preprocessor
from driver_gaze_ros.messages import conversions, names
from driver_gaze_ros.messages.images import ImageReader
from driver_gaze_ros.messages.sensors import camera_fields, stamp_of, to_camera
from driver_gaze_ros.networks.catalog import find_model
from driver_gaze_ros.networks.header import read_header
from driver_gaze_ros.nodes import transport
from driver_gaze_ros.nodes.context_topics import subscribe_to_context
from driver_gaze_ros.nodes.diagnostics import Health
from driver_gaze_ros.nodes.meters import LatencyMeter
from driver_gaze_ros.nodes.runtime import now_s
from driver_gaze_ros.nodes.sensor import Sensor
from driver_gaze_ros.nodes.settings import GazeSettings


class Topics:
    """These outlast a deactivation, so that readers stay connected."""

    def __init__(self, node: Node) -> None:
        self.densities = node.create_publisher(Image, names.DENSITY, transport.QUEUE_DEPTH)
        self.cameras = node.create_publisher(CameraInfo, names.CAMERA_INFO, transport.QUEUE_DEPTH)
        self.trails = node.create_publisher(PointCloud2, names.GLIMPSES, transport.QUEUE_DEPTH)


class Job(NamedTuple):
    header: Header
    view: FrameState
    sample: Callable[[], Sample]
    arrival_s: float


class Serving:
    """All that exists only while the node is active: the model, its inputs and its thread.

    Every frame joins the clip as it arrives, so clips stay whole however slow the model is.
    Optical flow and segmentation are left to the model's thread.
    """

    def __init__(self, node: Node, settings: GazeSettings, topics: Topics) -> None:
        self.node, self.settings, self.topics = node, settings, topics
        checkpoint = find_model(self.settings.model)
        inputs = read_header(checkpoint).inputs.with_segmenter(self.settings.segmenter)
        self.backend = load_backend(
            checkpoint, self.settings.backend, self.settings.device, self.settings.threads
        )
        self.feed = Preprocessor(inputs, self.settings.rig, self.backend)
        self.read = ImageReader(None if inputs.video else inputs.frame_size)
        self.view: FrameState | None = None
        self.clocks, self.frame_clock = ClockOffset(), FrameClock()
        self.latency = LatencyMeter()
        self.image_fault, self.model_fault, self.unreadable = "", "", 0
        self.worker = LatestOnlyWorker(self.predict)
        self.inputs: list[Sensor | transport.ExactTimeSynchronizer] = [
            Sensor(node, "camera_info", self.on_camera_info)
        ]
        if self.feed.inputs.needs_context:
            patches = self.feed.inputs.patch is not None
            self.inputs.append(subscribe_to_context(node, self.on_context, patches=patches))
        # Last, because rclpy serves subscriptions in this order and a frame needs the others.
        self.images = Sensor(node, "image", self.on_image)
        self.inputs.append(self.images)

    def close(self) -> None:
        for subscriber in self.inputs:
            subscriber.close()
        self.worker.close()
        self.backend.close()

    def on_camera_info(self, message: CameraInfo, stamp_s: float) -> None:
        self.feed.calibration = to_camera(message)

    def on_context(self, context: Context) -> None:
        self.clocks.see_receiver(context.stamp_s, monotonic())
        self.feed.add_context(context)

    def on_image(self, message: Any, _: float) -> None:
        arrival_s, header = monotonic(), message.header
        if (stamp_s := self.frame_clock.stamp(stamp_of(message), now_s(self.node))) is None:
            return
        if self.frame_clock.by_arrival:  # or nobody could tell which frame an answer is for
            header.stamp = conversions.time_message(stamp_s)
        try:
            frame = self.read(message, stamp_s)
        except InputError as fault:
            self.image_fault = f"On {self.images.topic}: {fault}"
            self.unreadable += 1
            return
        self.image_fault = ""
        self.clocks.see_camera(stamp_s, arrival_s)
        self.view = view = self.feed.add_frame(frame, self.clocks.offset_s)
        self.worker.submit(Job(header, view, self.feed.promise(view), arrival_s))

    def predict(self, job: Job) -> None:
        try:
            outputs = self.feed.conclude(job.view, self.backend(job.sample()))
        except BackendError as fault:
            self.model_fault = str(fault)
            return
        self.model_fault, camera = "", job.view.camera
        if len(trail := find_glimpses(outputs, camera.size)):
            self.topics.trails.publish(
                conversions.cloud_message(job.header, GLIMPSE_COLUMNS, trail)
            )
        self.topics.cameras.publish(CameraInfo(header=job.header, **camera_fields(camera)))
        self.topics.densities.publish(
            conversions.image_message(job.header, outputs["density"], "32FC1")
        )
        self.latency.answered(job.arrival_s)

    def health(self) -> Health:
        has_context = self.view is not None and self.view.context is not None
        health = Health(
            self.latency.values()
            | self.images.meter.values("image")
            | {"image_unreadable": self.unreadable}
            | {"image_out_of_order": self.frame_clock.order.behind_count}
            | {"skipped_while_busy": self.worker.skipped, "model": self.settings.model}
            | {"backend": self.backend.name, "device": self.backend.device}
            | {"precision": self.backend.precision}
            | {"calibrated": self.feed.calibration is not None, "context": has_context}
            | {"clock_offset_s": self.clocks.offset_s}
        )
        if self.images.meter.stale:
            health.errors.append(self.images.silence())
        elif fault := self.image_fault or self.model_fault:
            health.errors.append(fault)
        elif not (self.view and self.latency.answers.count):
            health.waiting = "Waiting for the first frame."
        else:
            if self.view.sight.blind:
                health.errors.append(self.view.sight.value)
            health.warnings = self.warnings(self.view) + self.backend.passed_over
        return health

    def warnings(self, view: FrameState) -> list[str]:
        inputs, calibration = self.feed.inputs, self.feed.calibration
        instead = "the patch is blank" if inputs.patch else "going on without"
        troubles = {
            CameraStatus.STILL.value: view.sight is CameraStatus.STILL,
            "The camera's stamps are zero or stuck: frames are stamped as they arrive.": (
                self.frame_clock.by_arrival
            ),
            "The CameraInfo is for a picture of another shape: taking the frames for a crop.": (
                calibration is not None and not calibration.fits(view.camera.size)
            ),
            "Answers take longer than latency_budget_ms.": (
                self.latency.percentile_ms(95) > self.settings.latency_budget_ms
            ),
            f"No fresh context from the map node: {instead}.": (
                inputs.needs_context and view.context is None
            ),
        }
        return [message for message, present in troubles.items() if present]
