"""Dense optical flow, drawn as a colour wheel."""

import cv2
import numpy as np

from driver_gaze_ros.context import Pixels

_FULL_SPEED = 1.0  # frame sides a second, at which the colour is pure


def flow_picture(before: Pixels, now: Pixels, interval_s: float) -> Pixels:
    """The motion between two square RGB frames, as RGB: white is still, and hue is direction.

    It shows speed, not displacement, so the camera's rate does not matter. Red is straight down,
    so that a mirror only swaps green and blue.
    """
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (before, now))
    right, down = cv2.split(estimator.calc(*greys, None))  # type: ignore[call-overload]
    distance_px, hue_deg = cv2.cartToPolar(down, right, angleInDegrees=True)
    # The root keeps visible the slow flow far ahead, which is where drivers look.
    saturation = np.sqrt(distance_px / (interval_s * len(now) * _FULL_SPEED)).clip(max=1)
    wheel = cv2.merge([hue_deg, saturation.astype(np.float32), np.ones_like(hue_deg)])
    return cv2.convertScaleAbs(cv2.cvtColor(wheel, cv2.COLOR_HSV2RGB), alpha=255)  # type: ignore[return-value]
