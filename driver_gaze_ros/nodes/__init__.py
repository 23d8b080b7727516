"""The ROS 2 nodes and the graph that they form. Nothing else imports rclpy."""
