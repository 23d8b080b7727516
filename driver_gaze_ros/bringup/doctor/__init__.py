"""Finding what is wrong with a set-up. Only `survey.py` needs ROS."""
