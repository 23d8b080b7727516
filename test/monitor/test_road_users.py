"""A person crosses 8 m ahead, from 25° left at 10° a second, and is in the path from 1 to 4 s."""

import math
from functools import cache

import numpy as np
import pytest

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.gaze import Gaze, GazeCode, truth_map
from driver_gaze_ros.core.objects import DetectedObject
from driver_gaze_ros.monitor.monitor import Monitor
from driver_gaze_ros.monitor.state import LOOKING_AWAY, MISSED_ROAD_USER

SIZE, GRID = (960, 540), (48, 27)
CAMERA = Camera.from_fov(SIZE, 90)
PX_PER_DEG = math.radians(CAMERA.fx)
MISS = [(MISSED_ROAD_USER, pytest.approx(2.5, abs=0.11))]


def pixel(right_deg):
    return CAMERA.cx + CAMERA.fx * math.tan(math.radians(right_deg)), CAMERA.cy


@cache
def density(*peaks_deg):
    return truth_map(np.array([pixel(deg) for deg in peaks_deg]), SIZE, 30, GRID)


def walker_deg(time_s):
    return 10 * time_s - 25


def person(right_deg, in_path=True, id=1, class_name="person"):
    u, v = pixel(right_deg)
    return DetectedObject(id, class_name, u, v + 35, 30, 100, 0.9, 0.2, in_path)


def crossing(time_s, id=1):
    return [person(walker_deg(time_s), 1 <= time_s < 4, id)]


def play(gaze, objects=crossing, seconds=6, every=1, error_deg=(0, 0), peaks=(0,), speed_mps=8):
    """`gaze` gives degrees to the right, or a code. `error_deg` is the tracker's bias and noise."""
    monitor, states, rng = Monitor(), [], np.random.default_rng(0)
    for frame in range(25 * seconds):
        for time_s in (frame / 25 - 0.02, frame / 25):
            where = gaze(time_s)
            if isinstance(where, GazeCode):
                monitor.add_gaze(Gaze(time_s, math.nan, math.nan, where))
            else:
                error_px = PX_PER_DEG * rng.normal(*error_deg, 2)
                monitor.add_gaze(Gaze(time_s, *(pixel(where) + error_px)))
        monitor.add_speed(time_s, speed_mps)
        if frame % every:
            states.append(monitor.advance(time_s))
        else:
            states.append(monitor.update(time_s, density(*peaks), CAMERA, None, objects(time_s)))
    return states


def ahead(time_s):
    return 0


def ahead_but(start_s, end_s, gaze):
    return lambda t: (gaze(t) if callable(gaze) else gaze) if start_s <= t < end_s else 0


def events(states):
    return list(dict.fromkeys((a.kind, a.since_s) for state in states for a in state.alarms))


def lowest(states):
    return min(state.attentiveness for state in states)


@pytest.mark.parametrize("speed_mps", [0, 8])
@pytest.mark.parametrize("error_deg", [(0, 0), (3, 1), (-3, 1)])
def test_a_stare_misses_the_person_who_walks_through_it(error_deg, speed_mps):
    states = play(ahead, error_deg=error_deg, speed_mps=speed_mps)
    assert events(states) == MISS
    assert states[90].alarms[0].pixel[0] == pytest.approx(pixel(walker_deg(3.6))[0])
    assert states[90].attentiveness < 0.55
    assert not states[120].alarms
    assert states[120].attentiveness > 0.8
    assert not any(user.seen for state in states for user in state.road_users)


@pytest.mark.parametrize("every", [1, 8])
@pytest.mark.parametrize("error_deg", [(0, 0), (3, 1), (-3, 1)])
def test_watching_is_seen_and_timed(error_deg, every):
    states = play(ahead_but(1.6, 4, walker_deg), every=every, error_deg=error_deg)
    assert not events(states)
    [user] = states[75].road_users
    assert user.seen
    assert user.seen_after_s == pytest.approx(0.6, abs=0.1 if every == 1 else 0.35)


def test_one_fixation_is_enough_and_a_sweep_is_not():
    assert not events(play(ahead_but(1.2, 1.45, walker_deg(1.3))))
    assert events(play(ahead_but(1.2, 1.36, lambda t: -200 * (t - 1.2)))) == MISS


def test_a_late_look_ends_the_alarm():
    states = play(ahead_but(3.3, 4, walker_deg))
    assert events(states) == MISS
    assert not states[90].alarms
    assert states[90].road_users[0].seen_after_s == pytest.approx(2.3, abs=0.1)


def test_a_look_counts_for_three_seconds_before_the_person_steps_out():
    def waiting_until(step_s):
        return lambda t: [person(15, in_path=t >= step_s)]

    look = ahead_but(0.5, 1, 15)
    assert play(look, waiting_until(3))[-1].road_users[0].seen_after_s == 0
    assert events(play(look, waiting_until(4.4))) == [
        (MISSED_ROAD_USER, pytest.approx(5.9, abs=0.1))
    ]


def test_a_person_who_stands_where_the_driver_looks_is_seen():
    assert not events(play(ahead, lambda t: [person(1)]))


def test_only_people_in_the_path_are_missed_but_any_road_user_can_be_seen():
    others = [person(-15, in_path=False), person(15, id=2, class_name="vehicle")]
    states = play(ahead_but(4, 4.5, 15), lambda t: others)
    assert not events(states)
    assert [user.seen for user in states[-1].road_users] == [False, True]


def test_each_of_two_people_needs_a_look():
    states = play(ahead_but(0.5, 1, 12), lambda t: [person(-12), person(12, id=2)])
    assert [alarm.pixel[0] for alarm in states[-1].alarms] == [pixel(-12)[0]]


@pytest.mark.parametrize(
    "objects",
    [
        lambda t: crossing(t, id=1 + (t > 1.9)),
        lambda t: crossing(t) * (t < 2.1) + crossing(t, id=2) * (t > 1.9),
        lambda t: crossing(t, id=1 + (t > 3)) * (not 2.8 < t < 3.2),
        lambda t: crossing(t, id=round(25 * t)),
    ],
    ids=["at once", "overlapping", "after a gap", "every frame"],
)
def test_a_change_of_id_loses_neither_the_time_nor_the_look(objects):
    assert events(play(ahead, objects)) == MISS
    assert not events(play(ahead_but(1, 1.4, walker_deg), objects))


def test_a_blink_is_time_unseen_and_lost_tracking_is_unknown():
    assert events(play(ahead_but(1.5, 1.8, GazeCode.BLINK_OR_SACCADE))) == MISS
    for code in (GazeCode.LOST, GazeCode.BLINK_OR_SACCADE):
        states = play(ahead_but(2, 2.8, code))
        assert not events(states)
        assert states[95].road_users[0].eyes_lost


def test_eyes_in_the_cabin_miss_the_person_too():
    assert events(play(ahead_but(1, 2.7, GazeCode.CABIN))) == MISS


def test_watching_a_person_far_from_the_prediction_is_never_inattention():
    gaze = ahead_but(2, 6, 32)
    assert [kind for kind, _ in events(play(gaze, lambda t: []))] == [LOOKING_AWAY]
    for in_path in (False, True):
        states = play(gaze, lambda t, in_path=in_path: [person(32, in_path)] * (t > 1.8))
        assert not events(states)
        assert lowest(states) > 0.9


def test_a_person_who_draws_the_prediction_is_not_also_a_missed_region():
    states = play(ahead, lambda t: [person(25, in_path=t >= 3)], peaks=(0, 0, 25))
    assert events(states) == [(MISSED_ROAD_USER, pytest.approx(4.5, abs=0.1))]


def test_a_stare_past_a_person_is_not_learned_as_the_trackers_error():
    states = play(ahead, lambda t: [person(12, in_path=t >= 1)], peaks=(12,))
    assert events(states) == MISS
