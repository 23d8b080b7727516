"""glance: a scene expert on one frame, and a context expert on the motion and the road ahead."""
