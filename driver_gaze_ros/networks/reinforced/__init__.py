"""Reinforced Attention (Lv et al.): one point of gaze from a glimpse of each frame."""

from driver_gaze_ros.networks.reinforced.network import ReinforcedAttention
from driver_gaze_ros.networks.reinforced.sharpened import Sharpened

__all__ = ["ReinforcedAttention", "Sharpened"]
