"""The score: how much the last looks resemble driving, times how briefly the road was left.

The constants were chosen on DR(eye)VE's runs 1-37: see `benchmarks/monitor.py`.
"""

import math

from driver_gaze_ros.monitor.looks import Look

WINDOW_S = 0.6
PRIOR = 3.0  # log odds, so gaze that rests on the prediction scores 0.95
WEIGHTS = {"explained": 3.0, "raised": -2.0, "missing": -1.0}

GRACE_S, SPENT_S = 1.0, 2.75  # the time off the road at which the score starts to fall, and is 0
RECOVERY = 5.0  # seconds of that time forgiven for each second on the road
MIRROR_PACE, CABIN_PACE = 0.5, 1.0
ON_ROAD_DEG, OFF_ROAD_DEG = 15.0, 25.0  # from the nearest peak
LOWEST_SCENE_DEG = -18.0  # below this is the dashboard, whatever the tracker calls it


def cues(look: Look) -> dict[str, float]:
    """What `WEIGHTS` weigh. Each is zero for gaze that rests on the usual prediction."""
    return {
        # The prediction has left its usual place, and the gaze has gone with it.
        "explained": max(math.log((abs(look.from_usual) + 2) / (look.miss_deg + 2)), 0.0),
        # The road and its traffic are below the horizon; signs, houses and views are above.
        "raised": _raised(look),
        "missing": math.tanh(look.miss_deg / 10),
    }


class Attentiveness:
    def __init__(self) -> None:
        self._evidence = 0.0
        self.off_road_s = 0.0

    @property
    def value(self) -> float:
        patience = min((SPENT_S - self.off_road_s) / (SPENT_S - GRACE_S), 1.0)
        return patience / (1 + math.exp(-PRIOR - self._evidence))

    def add(self, evidence: float, pace: float, step_s: float) -> None:
        """`pace` is how fast the time off the road runs: 0 while the eyes are on it."""
        self._evidence -= (evidence - self._evidence) * math.expm1(-step_s / WINDOW_S)
        self.off_road_s = min(max(self.off_road_s + (pace or -RECOVERY) * step_s, 0.0), SPENT_S)


def judge(look: Look) -> tuple[float, float]:
    """The evidence and the pace of a look at the scene."""
    if not look.dense and look.from_usual.imag < LOWEST_SCENE_DEG:
        return 0.0, CABIN_PACE
    evidence = sum(WEIGHTS[name] * value for name, value in cues(look).items())
    away = min(max((look.miss_deg - ON_ROAD_DEG) / (OFF_ROAD_DEG - ON_ROAD_DEG), 0.0), 1.0)
    # A low look to the side is mostly a check of a side road, and may take longer.
    return evidence, 0.0 if look.dense else away * (1 + 0.6 * _raised(look))


def _raised(look: Look) -> float:
    return math.tanh(look.from_usual.imag / 4)
