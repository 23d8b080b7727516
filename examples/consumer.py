"""Says which road users matter, as any ROS 2 node could: python3 examples/consumer.py

It needs only rclpy, sensor_msgs and NumPy.
"""

import math
from contextlib import suppress

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2, PointField

CLASS_NAMES = ("person", "vehicle")
FORMATS = {PointField.FLOAT32: "<f4", PointField.UINT32: "<u4"}


def read_points(cloud: PointCloud2) -> np.ndarray:
    """A record for each point, as `sensor_msgs_py.point_cloud2.read_points` gives."""
    point_type = [(field.name, FORMATS[field.datatype]) for field in cloud.fields]
    return np.frombuffer(cloud.data, point_type)


class Consumer(Node):
    def __init__(self) -> None:
        super().__init__("attention_consumer")
        self.create_subscription(PointCloud2, "driver_gaze/objects", self.on_objects, 1)
        self.create_subscription(PointCloud2, "driver_gaze/attention_points", self.on_points, 1)
        self.create_subscription(Image, "driver_gaze/density", self.on_density, 1)

    def on_objects(self, message: PointCloud2) -> None:
        for each in np.sort(read_points(message), order="share")[::-1]:
            name = f"{CLASS_NAMES[each['class']]} {each['id']}"
            place = "in the path" if each["in_path"] else "beside the path"
            print(f"{name}, {place}, has {each['share']:.0%} of attention")

    def on_points(self, message: PointCloud2) -> None:
        top = read_points(message)[0]  # the heaviest comes first
        bearing_deg = math.degrees(math.atan2(top["x"], top["z"]))
        print(f"look at ({top['u']:.0f}, {top['v']:.0f}), {bearing_deg:+.0f}° to the right")

    def on_density(self, message: Image) -> None:
        density = np.frombuffer(message.data, "<f4").reshape(message.height, message.width)
        left_share = density[:, : message.width // 2].sum()  # it spans the frame, and sums to 1
        print(f"{left_share:.0%} of attention is on the left half")


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Consumer())
