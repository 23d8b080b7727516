"""Running a checkpoint as fast as the hardware allows. Importing this needs no torch."""

from driver_gaze_ros.inference.backends.backend import Backend, Outputs, Sample
from driver_gaze_ros.inference.backends.choice import load_backend

__all__ = ["Backend", "Outputs", "Sample", "load_backend"]
