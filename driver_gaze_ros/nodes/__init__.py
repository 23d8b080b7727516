"""The five ROS 2 nodes, and what they share."""
