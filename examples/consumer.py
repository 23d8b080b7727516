"""Reads the attention outputs as any ROS 2 node would: python3 examples/consumer.py"""

import math

import rclpy
from cv_bridge import CvBridge
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from sensor_msgs_py.point_cloud2 import read_points_list


class Consumer(Node):
    def __init__(self) -> None:
        super().__init__("attention_consumer")
        self.bridge = CvBridge()
        self.create_subscription(Image, "driver_gaze/density", self.on_density, 1)
        self.create_subscription(PointCloud2, "driver_gaze/attention_points", self.on_points, 1)

    def on_density(self, message: Image) -> None:
        density = self.bridge.imgmsg_to_cv2(message)  # spans the frame, and sums to 1
        left_share = density[:, : message.width // 2].sum()
        print(f"{left_share:.0%} of attention is on the left half")

    def on_points(self, message: PointCloud2) -> None:
        top = read_points_list(message)[0]  # the heaviest comes first
        bearing_deg = math.degrees(math.atan2(top.x, top.z))
        print(f"look at ({top.u:.0f}, {top.v:.0f}), {bearing_deg:+.0f}° to the right")


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(Consumer())
