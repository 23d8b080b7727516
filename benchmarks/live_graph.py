"""Times the live graph from camera message to saliency message.

    .venv/bin/python benchmarks/live_graph.py [--size 1920x1080] [--compressed] [--stock-dds]

This process plays the camera and the receiver of a synthetic drive, on the same cores as the
nodes. As a floor, it first times the same frames to a node that answers without looking at them.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from array import array
from pathlib import Path

import cv2
import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage, Image, NavSatFix
from std_msgs.msg import Header

from driver_gaze_ros.drives.messages import stamp_of
from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive
from driver_gaze_ros.nodes import names
from driver_gaze_ros.nodes.environment import isolate, tuning
from driver_gaze_ros.nodes.graph import describe
from driver_gaze_ros.nodes.process import Process
from driver_gaze_ros.nodes.runtime import listening
from driver_gaze_ros.nodes.supervisor import Supervisor
from driver_gaze_ros.nodes.wire import image_message, time_message

RATE_HZ = 25
WARM_UP_S = 3
_STAMP_BYTES = slice(4, 12)  # of a serialised message, after the encapsulation header


def camera_messages(drive: SyntheticDrive, size: tuple[int, int], compressed: bool) -> list:
    """A few frames, serialised ahead, as a driver in C++ would spend no time on that."""
    messages = []
    for index in range(0, len(drive.stamps_s), len(drive.stamps_s) // 5):
        bgr = cv2.resize(drive.render(index)[..., ::-1], size)
        if compressed:
            data = array("B", cv2.imencode(".jpg", bgr)[1].tobytes())
            messages.append(CompressedImage(format="jpeg", data=data))
        else:
            messages.append(image_message(Header(), bgr, "bgr8"))
    return [bytearray(serialize_message(message)) for message in messages]


def measure(
    processes: list[Process], drive: SyntheticDrive, frames: list, kind: type, topic: str
) -> str:
    sent_s, latencies_ms = {}, []
    fixes = drive.fixes()

    def on_saliency(message: Image) -> None:
        sent_at_s = sent_s.pop(round(stamp_of(message) * RATE_HZ))
        latencies_ms.append((time.monotonic() - sent_at_s) * 1e3)

    with listening("benchmark") as (node, executor), Supervisor(processes) as graph:
        launched_s = time.monotonic()
        camera = node.create_publisher(kind, topic, 5)
        receiver = node.create_publisher(NavSatFix, "gps/fix", 5)
        node.create_subscription(Image, names.SALIENCY, on_saliency, 10)

        def play(first: int, count: int) -> None:
            start_s = time.monotonic()
            for index in range(first, first + count):
                stamp = time_message(fixes[0].stamp_s + index / RATE_HZ)
                if index % RATE_HZ == 0 and index >= 0:
                    fix = fixes[index // RATE_HZ]
                    receiver.publish(
                        NavSatFix(header=Header(stamp=stamp), latitude=fix.lat, longitude=fix.lon)
                    )
                frame = frames[index % len(frames)]
                frame[_STAMP_BYTES] = serialize_message(stamp)[_STAMP_BYTES]
                data = bytes(frame)
                sent_s[round(fixes[0].stamp_s * RATE_HZ) + index] = time.monotonic()
                camera.publish(data)
                while (left_s := start_s + (index - first + 1) / RATE_HZ - time.monotonic()) > 0:
                    executor.spin_once(timeout_sec=left_s)

        probe = -100_000
        while not latencies_ms and graph.poll():
            play(probe := probe + 1, 1)
        ready_s = time.monotonic() - launched_s
        play(0, WARM_UP_S * RATE_HZ)
        latencies_ms.clear()
        count, start_s = (len(fixes) - WARM_UP_S) * RATE_HZ, time.monotonic()
        play(WARM_UP_S * RATE_HZ, count)
        rate_hz = len(latencies_ms) / (time.monotonic() - start_s)
        memory_mb = sum(resident_mb(child.pid) for child in graph.children.values())
    median_ms, p95_ms = np.percentile(latencies_ms or [np.nan], [50, 95])
    return (
        f"{len(latencies_ms)}/{count} frames, {rate_hz:.1f} a second, median {median_ms:.1f} ms, "
        f"p95 {p95_ms:.1f} ms, first answer after {ready_s:.1f} s, {memory_mb:.0f} MB"
    )


def resident_mb(pid: int) -> float:
    """Proportional set size, so that shared pages count once."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def echo(kind: type, topic: str) -> None:
    rclpy.init()
    node = Node("echo")
    answers = node.create_publisher(Image, names.SALIENCY, 5)
    node.create_subscription(kind, topic, lambda m: answers.publish(Image(header=m.header)), 1)
    with contextlib.suppress(ExternalShutdownException):
        rclpy.spin(node)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--model", default="glance")
    parser.add_argument("--compressed", action="store_true")
    parser.add_argument("--stock-dds", action="store_true", help="the camera has no DDS profile")
    parser.add_argument("--echo", action="store_true", help=argparse.SUPPRESS)
    options, _ = parser.parse_known_args()
    kind, topic = Image, "camera/image_raw"
    if options.compressed:
        kind, topic = CompressedImage, "camera/image_raw/compressed"
    if options.echo:
        return echo(kind, topic)

    isolate()
    for name in [
        name for name in os.environ if name.endswith("_PROFILES_FILE") and options.stock_dds
    ]:
        del os.environ[name]
    width, height = map(int, options.size.split("x"))
    drive = SyntheticDrive(1, duration_s=options.seconds + WARM_UP_S)
    frames = camera_messages(drive, (width, height), options.compressed)
    floor = Process("echo", [sys.executable, *sys.argv, "--echo"], [], tuning())
    print("transport alone:", measure([floor], drive, frames, kind, topic))
    with tempfile.NamedTemporaryFile("w", suffix=".osm") as town:
        Path(town.name).write_text(drive.osm_xml())
        graph = describe({"map": town.name, "image_topic": topic, "model": options.model})
        print("the graph:      ", measure(graph, drive, frames, kind, topic))
    return None


if __name__ == "__main__":
    main()
