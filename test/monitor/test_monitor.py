"""The monitor on scripted gaze and made-up densities."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from driver_gaze_ros import Predictor
from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.frame import FrameInfo
from driver_gaze_ros.core.gaze import Gaze, GazeCode, truth_map
from driver_gaze_ros.drives.drive import Drive
from driver_gaze_ros.drives.playback import Playback
from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive
from driver_gaze_ros.monitor.monitor import Monitor
from driver_gaze_ros.monitor.state import LOOKING_AWAY, MISSED_REGION

SIZE, GRID = (960, 540), (48, 27)
CAMERA = Camera.from_fov(SIZE, 90)
ROAD, ASIDE, LAP = (480, 270), (780, 270), (480, 700)
MIRROR, CABIN, BLINK, LOST = ((math.nan, math.nan, code) for code in list(GazeCode)[1:])
SILENT = None


@cache
def density(*points, sigma_px=30):
    return truth_map(np.array(points, float), SIZE, sigma_px, GRID)


def play(*script, predicted=lambda t: density(ROAD), rate_hz=10, gaze_hz=30, monitor=None):
    """The states for a script of (seconds, where the eyes are)."""
    monitor, ends_s = monitor or Monitor(), np.cumsum([seconds for seconds, _ in script])
    for time_s in np.arange(0, ends_s[-1], 1 / gaze_hz).tolist():
        if where := script[ends_s.searchsorted(time_s, "right")][1]:
            monitor.add_gaze(Gaze(time_s, *where))
    frames_s = np.arange(0, ends_s[-1], 1 / rate_hz).tolist()
    return [monitor.update(time_s, predicted(time_s), CAMERA) for time_s in frames_s]


def events(states):
    return list(dict.fromkeys((a.kind, a.since_s) for v in states for a in v.alarms))


def scores(states):
    return np.array([state.attentiveness for state in states], float)


def test_blinks_and_brief_glances_are_not_inattention():
    states = play(*[(2, ROAD), (0.4, BLINK), (2, ROAD), (0.9, MIRROR), (2, ROAD), (0.9, CABIN)])
    assert scores(states).min() > 0.9
    assert not events(states)


@pytest.mark.parametrize("where", [CABIN, LAP, ASIDE])
@pytest.mark.parametrize("sigma_px", [5, 30, 150])
def test_a_long_look_away_is_one_alarm_however_sharp_the_density(where, sigma_px):
    states = play(
        (3, ROAD), (4, where), (2, ROAD), predicted=lambda t: density(ROAD, sigma_px=sigma_px)
    )
    assert events(states) == [(LOOKING_AWAY, pytest.approx(3 + 2, abs=0.25))]
    assert states[69].attentiveness < 0.05
    assert states[-1].attentiveness > 0.9
    assert not states[-1].alarms


@pytest.mark.parametrize(("rate_hz", "gaze_hz"), [(1, 30), (60, 10), (10, 500)])
def test_rates_do_not_change_the_score(rate_hz, gaze_hz):
    script = (2, ROAD), (1, (560, 230)), (2.01, CABIN), (2, ROAD)
    usual, other = play(*script), play(*script, rate_hz=rate_hz, gaze_hz=gaze_hz)
    assert scores(other)[::rate_hz] == pytest.approx(scores(usual)[::10], abs=0.04)


def test_a_peek_at_the_road_does_not_end_an_alarm():
    states = play((2, ROAD), *[(1.5, CABIN), (0.1, ROAD)] * 5)
    assert len(events(states)) == 1
    assert states[-1].alarms


def test_the_same_look_is_attentive_when_the_road_explains_it():
    def turning(time_s):
        return density(ROAD if time_s < 10 else ASIDE)

    assert scores(play((10, ROAD), (4, ASIDE), predicted=turning))[-30:].min() > 0.95
    assert events(play((10, ROAD), (4, ASIDE)))
    assert events(play((14, ROAD), predicted=turning))


def test_a_trackers_offset_is_learned_and_a_stare_is_not():
    slipped = scores(play((20, (490, 225))))
    assert slipped[-1] > 0.93 > 0.9 > slipped[5]
    assert play((1, ROAD), (90, ASIDE), rate_hz=2, gaze_hz=10)[-1].alarms


def test_a_flat_density_rules_nothing_out():
    flat = np.full(GRID[::-1], 1 / np.prod(GRID))
    assert not events(play((4, ROAD), (4, ASIDE), predicted=lambda t: flat))


@pytest.mark.parametrize("where", [LOST, BLINK, SILENT, (math.nan, 1), (math.inf, 1)])
def test_eyes_that_cannot_be_seen_are_unknown_and_raise_nothing(where):
    states = play((1, where), (3, CABIN), (3, where), (1, ROAD))
    assert states[39].alarms
    assert {(v.attentiveness, v.alarms) for v in states[:10] + states[51:70]} == {(None, ())}
    assert (states[60].gaze is None) == (where is SILENT)
    assert states[71].attentiveness > 0.9
    assert len(events(states)) == 1


@pytest.mark.parametrize("value", [0, math.nan])
def test_a_broken_density_is_unknown(value):
    states = play((1, ROAD), predicted=lambda t: np.full(GRID[::-1], value, float))
    assert np.isnan(scores(states)).all()


def test_later_gaze_changes_no_state_and_a_loop_restarts():
    script, monitor = ((2, (500, 240)), (3, CABIN)), Monitor()
    first = scores(play(*script, monitor=monitor)).tolist()
    assert scores(play(*script, monitor=monitor)).tolist() == first
    assert scores(play(*script, (2, ROAD)))[: len(first)].tolist() == first


def test_gaze_without_densities_does_not_pile_up():
    monitor = Monitor()
    for sample in range(30_000):
        monitor.add_gaze(Gaze(sample / 100, *ROAD))
    assert len(monitor._queue) <= 20_000
    assert monitor.update(300, density(ROAD), CAMERA).attentiveness > 0.9


@pytest.mark.parametrize(
    ("behind_s", "frame_s", "latency_s"),
    [(0, 0.04, 0.04), (0, 3, 3), (0, 3, 0), (37, 0.04, 0.04), (-1e9, 0.04, 0.04)],
)
def test_another_clock_is_told_from_a_slow_model_or_camera(behind_s, frame_s, latency_s):
    monitor = Monitor()
    for step in range(2000):
        now_s = 100 + step / 100
        monitor.add_gaze(Gaze(now_s - behind_s, *ROAD), now_s)
        if step % round(frame_s * 100) == 0:
            monitor.advance(now_s - latency_s, now_s)
    assert monitor.clock_offset_s == pytest.approx(behind_s, abs=0.05)


def rounded(time_s):
    """As from a driver that rounds the seconds, and so is a second ahead half of the time."""
    return int(time_s + 0.5) + time_s % 1


@pytest.mark.parametrize(
    ("camera", "tracker", "faults"),
    [
        (rounded, float, {"erratic_stamps"}),
        (float, rounded, {"gaze_stamps"}),
        (rounded, rounded, {"erratic_stamps", "gaze_stamps"}),
        (lambda t: 7.0, lambda t: 0.0, {"gaze_stamps"}),
        (lambda t: t - 0.8 * (t > 106), float, set()),
        (float, lambda t: t - 0.8 * (t > 106), set()),
    ],
    ids=["camera", "tracker", "both", "stuck", "camera steps back", "tracker steps back"],
)
def test_faulty_stamps_do_not_switch_the_alarm_off(camera, tracker, faults):
    monitor, states = Monitor(), []
    for time_s in (100 + frame / 25 for frame in range(300)):
        monitor.add_gaze(Gaze(tracker(time_s), *(CABIN if time_s > 105 else ROAD)), time_s)
        states.append(monitor.update(camera(time_s), density(ROAD), CAMERA, time_s))
    assert all(state.alarms for state in states[200:])
    assert len(events(states)) == 1
    assert {fault.name for fault in states[-1].faults} == faults


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ((0.5, 0.48), "0 to 1"),
        ((0.02, -0.01, GazeCode.MIRROR), "unit ray"),
        ((0.99, 0.05, GazeCode.LOST), "unit ray"),
        ((960, 540), "another size"),
        ((640, 360), "another size"),
        ((320, 180), "another size"),
    ],
)
def test_gaze_in_other_units_is_named_and_not_judged(where, words):
    states = play((5, where), (0.5, CABIN), (5, where))
    assert np.isnan(scores(states)[1:]).all()
    assert not events(states)
    [fault] = states[-1].faults
    assert words in fault.message


def test_a_long_stare_along_the_diagonal_is_an_alarm_once_the_units_are_known():
    state = play((6, ROAD), (60, (200, 100)), rate_hz=2, gaze_hz=10)[-1]
    assert state.alarms
    assert not state.faults


@pytest.mark.parametrize(("every", "behind_s"), [(1, 0), (25, 0), (8, 37), (8, None)])
def test_a_recording_gives_the_same_alarm_at_any_stride_and_on_any_clock(every, behind_s):
    def recording():
        for time_s in (frame / 25 for frame in range(250)):
            if behind_s is not None:
                yield time_s, Gaze(time_s - behind_s, *(CABIN if time_s > 5 else ROAD))
            yield time_s, FrameInfo(time_s, SIZE)

    predictor = Predictor("mean_prior", backend="eager")
    states = [frame.monitor for frame in Playback(Drive(recording()), predictor, every, Monitor())]
    if behind_s is None:
        assert np.isnan(scores(states)).all()
    else:
        assert events(states) == [(LOOKING_AWAY, pytest.approx(7.04, abs=0.05))]


def test_a_light_or_brief_region_is_not_missed_and_a_look_ends_the_alarm():
    def during(until_s, *points):
        return lambda t: density(*points) if 1 <= t < until_s else density(ROAD)

    assert not events(play((8, ROAD), predicted=during(8, *[ROAD] * 4, ASIDE)))
    assert not events(play((8, ROAD), predicted=during(2.5, ROAD, ASIDE)))
    states = play((5, ROAD), (0.3, ASIDE), (4, ROAD), predicted=during(9, ROAD, ASIDE))
    assert events(states) == [(MISSED_REGION, pytest.approx(3, abs=0.15))]
    assert [bool(states[frame].alarms) for frame in (49, 52)] == [True, False]


@pytest.mark.parametrize("seed", range(4))
def test_on_a_generated_drive_a_hazard_is_missed_unless_the_driver_glances_at_it(seed):
    """The density is the scripted driver's own gaze, plus a hazard that nears for four seconds."""
    drive = SyntheticDrive(seed, duration_s=10, size=SIZE)
    times_s, rows = drive.stamps_s - drive.stamps_s[0], drive.gaze()
    road = rows[:, 2] == GazeCode.SCENE
    side = -1 if np.median(rows[road & (times_s > 2) & (times_s < 6), 0]) > ROAD[0] else 1

    def hazard(time_s):
        return ROAD[0] + side * (260 + 30 * (time_s - 2)), 290

    def watch(glance_s):
        monitor, states = Monitor(), []
        for time_s, (u, v, code) in zip(times_s.tolist(), rows.tolist(), strict=True):
            gaze = Gaze(time_s, u, v, int(code))
            if glance_s <= time_s < glance_s + 0.3:
                gaze = replace(gaze, u=hazard(time_s)[0], v=hazard(time_s)[1], code=0)
            monitor.add_gaze(gaze)
            predicted = truth_map(rows[road & (abs(times_s - time_s) < 1.5), :2], SIZE, 30, GRID)
            if 2 <= time_s < 6:
                predicted = 0.6 * predicted + 0.4 * density(hazard(time_s))
            states.append(monitor.update(time_s, predicted, CAMERA))
        return states

    assert not events(watch(glance_s=3))
    states = watch(glance_s=math.inf)
    assert events(states) == [(MISSED_REGION, pytest.approx(4.6, abs=0.6))]
    assert states[140].alarms[0].pixel == pytest.approx(hazard(times_s[140]), abs=5)
    assert not states[170].alarms


def play_at(speed, *script, gps_behind_s=0.0):
    """`speed` is a function of time, in m/s, or None while there is no fix."""
    monitor, states = Monitor(), []
    ends_s = np.cumsum([seconds for seconds, _ in script])
    for time_s in np.arange(0, ends_s[-1], 0.04).tolist():
        monitor.add_gaze(Gaze(time_s, *script[ends_s.searchsorted(time_s, "right")][1]), time_s)
        if speed(time_s) is not None:
            monitor.add_speed(time_s - gps_behind_s, speed(time_s))
        states.append(monitor.update(time_s, density(ROAD), CAMERA, time_s))
    return states


@pytest.mark.parametrize("gps_behind_s", [0, 37, -37])
@pytest.mark.parametrize("where", [ASIDE, MIRROR])
def test_looking_around_while_standing_is_no_lapse(where, gps_behind_s):
    states = play_at(lambda t: 0.3, (6, ROAD), (8, where), gps_behind_s=gps_behind_s)
    assert not events(states)
    assert scores(states).min() > 0.8


@pytest.mark.parametrize("where", [CABIN, LAP])
def test_the_cabin_lowers_the_score_while_standing_and_alarms_on_moving_off(where):
    states = play_at(lambda t: 5.0 * (t > 8), (3, ROAD), (6, where))
    assert states[175].attentiveness < 0.05
    assert events(states) == [(LOOKING_AWAY, pytest.approx(8, abs=0.05))]


@pytest.mark.parametrize(
    "speed",
    [lambda t: -5.0, lambda t: math.nan, lambda t: 0.0 if t < 1 else None],
    ids=["reversing", "not a number", "stale"],
)
def test_a_vehicle_not_known_to_stand_is_moving(speed):
    states = play_at(speed, (4, ROAD), (4, ASIDE))
    assert events(states) == [(LOOKING_AWAY, pytest.approx(6, abs=0.25))]


def test_a_speed_stamped_after_the_frame_is_not_used():
    monitor = Monitor()
    monitor.add_speed(100.0, 0.0)
    assert events(play((3, ROAD), (4, ASIDE), monitor=monitor))
