"""A data set's pictures on their way into a bag."""

import cv2
import numpy as np

from driver_gaze_ros.core.context import Pixels
from driver_gaze_ros.core.frame import at_most, downsample
from driver_gaze_ros.drives.drive import TruthMap

TRUTH_WIDTH = 480  # the maps are smooth: SCOUT's σ is still 15 pixels here


def to_truth_map(stamp_s: float, bgr: Pixels) -> TruthMap:
    small = downsample(bgr, at_most((bgr.shape[1], bgr.shape[0]), TRUTH_WIDTH))
    _, png = cv2.imencode(".png", cv2.cvtColor(small, cv2.COLOR_BGR2GRAY))
    return TruthMap(stamp_s, np.asarray(png, np.uint8).ravel())
