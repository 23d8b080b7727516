"""SCOUT+ (Kotseruba and Tsotsos, 2024): gaze from a video clip and a patch of the street map."""

from driver_gaze_ros.networks.scout_plus.network import ScoutPlus

__all__ = ["ScoutPlus"]
