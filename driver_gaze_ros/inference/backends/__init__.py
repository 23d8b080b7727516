"""Running a checkpoint as fast as the hardware allows. Importing this needs no torch."""

from driver_gaze_ros.inference.backends.backend import Backend
from driver_gaze_ros.inference.backends.choice import load_backend

__all__ = ["Backend", "load_backend"]
