"""Predict, live, where an attentive driver would look."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driver_gaze_ros.core.objects import DetectedObject, Detection
    from driver_gaze_ros.inference.predictor import Prediction, Predictor

__all__ = ["DetectedObject", "Detection", "Prediction", "Predictor"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that importing the package loads neither NumPy nor OpenCV.
    if name in __all__:
        from driver_gaze_ros.inference import predictor

        return getattr(predictor, name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
