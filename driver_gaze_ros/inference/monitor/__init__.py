"""Whether the driver attends: measured gaze beside predicted attention, live and offline."""

from driver_gaze_ros.inference.monitor.monitor import Monitor
from driver_gaze_ros.inference.monitor.verdict import LOOKING_AWAY, MISSED_REGION, Alarm, Verdict

__all__ = ["LOOKING_AWAY", "MISSED_REGION", "Alarm", "Monitor", "Verdict"]
