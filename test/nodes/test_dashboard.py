import math

import numpy as np

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.demo.dashboard import Dashboard, MonitorReadings, Readings


def test_alarms_show_in_red_and_a_missed_region_is_ringed():
    dashboard = Dashboard("a drive", None, synthetic=True)

    def red(stamp_s, *monitor):
        readings = Readings(Camera.from_fov((640, 360), 90), monitor=MonitorReadings(*monitor))
        image = dashboard.draw(stamp_s, np.zeros((360, 640, 3), np.uint8), readings)
        return (image == (70, 70, 255)).all(-1)

    for stamp_s, score in enumerate((None, 0.9, math.nan, 0.9)):
        assert not red(stamp_s, score).any()
    assert red(4, 0.1, {"looking away"})[56:96, 16:944].mean() > 0.9
    rows, columns = red(5, 0.9, {"missed region"}, [(0.5, 0.0)])[110:560, 30:930].nonzero()
    assert math.dist((columns.mean() + 30, rows.mean() + 110), (16 + 0.75 * 928, 56 + 261)) < 3
