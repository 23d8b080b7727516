"""ROS messages to and from plain values. Nothing here imports rclpy."""
