"""The score: how much recent glances resemble driving, times a factor for time off the road.

The constants were chosen on DR(eye)VE's runs 1-37: see `benchmarks/monitor.py`.
"""

import math

from driver_gaze_ros.monitor.glances import Glance

WINDOW_S = 0.6
PRIOR = 3.0  # log odds, so gaze that rests on the prediction scores 0.95
WEIGHTS = {"explained": 3.0, "raised": -2.0, "missing": -1.0}

GRACE_S, LIMIT_S = 1.0, 2.75  # the time off the road at which the score starts to fall, and is 0
RECOVERY = 5.0  # seconds taken off that time for each second on the road
MIRROR_RATE, CABIN_RATE = 0.5, 1.0
ON_ROAD_DEG, OFF_ROAD_DEG = 15.0, 25.0  # from the nearest peak
LOWEST_SCENE_DEG = -18.0  # below this is the dashboard, whatever the tracker calls it


def cues(glance: Glance) -> dict[str, float]:
    """What `WEIGHTS` weigh. Each is zero for gaze that rests on the usual prediction."""
    return {
        # The prediction has left its usual place, and the gaze has gone with it.
        "explained": max(math.log((abs(glance.from_usual) + 2) / (glance.miss_deg + 2)), 0.0),
        # The road and its traffic are below the horizon; signs, houses and views are above.
        "raised": _raised(glance),
        "missing": math.tanh(glance.miss_deg / 10),
    }


class Attentiveness:
    def __init__(self) -> None:
        self._evidence = 0.0
        self.off_road_s = 0.0

    @property
    def value(self) -> float:
        time_factor = min((LIMIT_S - self.off_road_s) / (LIMIT_S - GRACE_S), 1.0)
        return time_factor / (1 + math.exp(-PRIOR - self._evidence))

    def add(self, evidence: float, off_road_rate: float, step_s: float) -> None:
        """`off_road_rate` is how fast the time off the road runs: 0 while the eyes are on it."""
        self._evidence -= (evidence - self._evidence) * math.expm1(-step_s / WINDOW_S)
        rate = off_road_rate if off_road_rate > 0 else -RECOVERY
        self.off_road_s = min(max(self.off_road_s + rate * step_s, 0.0), LIMIT_S)


def score_glance(glance: Glance) -> tuple[float, float]:
    """The evidence for attention, in log odds, and how fast time off the road runs."""
    if not glance.dense and glance.from_usual.imag < LOWEST_SCENE_DEG:
        return 0.0, CABIN_RATE
    evidence = sum(WEIGHTS[name] * value for name, value in cues(glance).items())
    away = min(max((glance.miss_deg - ON_ROAD_DEG) / (OFF_ROAD_DEG - ON_ROAD_DEG), 0.0), 1.0)
    # A low look to the side is mostly a check of a side road, and may take longer.
    return evidence, 0.0 if glance.dense else away * (1 + 0.6 * _raised(glance))


def _raised(glance: Glance) -> float:
    return math.tanh(glance.from_usual.imag / 4)
