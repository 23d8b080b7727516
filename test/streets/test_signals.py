"""Wheel speeds and yaw rates, right and wrong, on synthetic drives with a fix each second."""

import math
from dataclasses import astuple

import numpy as np
import pytest
from streets.simulation import LEFT, RIGHT, World, both, gyro, road, steer, wheels

from driver_gaze_ros.core.context import BodyVelocity, Fix, Velocity, YawRate
from driver_gaze_ros.streets.tracker import Tracker

WARM_UP = (6, 7, 0), LEFT, (6, 10, 0), RIGHT, (5, 10, 0), (5, 7, 0)  # 30 s
BLOCKS = LEFT, (6, 12, 0), (5, 7, 0), RIGHT, (2, 7, 0), RIGHT, (5, 10, 0)  # 30 s
BOTH = ["body-frame velocity", "IMU's yaw rate"]


def odometry(s):
    return [BodyVelocity(s.stamp_s, s.speed_mps, 0.0, s.rate_radps)]


def ground(s):
    return [Velocity(s.stamp_s, s.velocity.real, s.velocity.imag)]


class Run:
    """`fix` gives a state's measured position, or None."""

    def __init__(self, states, signals, fix=lambda s: s.position, world=None, noise_m=0.3, seed=0):
        world, rng = world or World(), np.random.default_rng(seed)
        self.states, self.tracker, self.contexts, self.faults = states, world.tracker, [], set()
        for state in states:
            for signal in signals(state):
                self.tracker.add_signal(signal)
            if state.stamp_s.is_integer() and (position := fix(state)) is not None:
                noise = complex(*rng.normal(0, noise_m, 2))
                self.tracker.add_fix(world.fix(state.stamp_s, position + noise))
                self.faults.update(world.fault_names())
            self.contexts.append(self.tracker.context(state.stamp_s))
        self.world = world

    def errors(self, from_s=30, to_s=math.inf):
        """The largest errors of position, of yaw in degrees, and of speed."""
        rows = [
            (
                abs(self.world.where(c) - s.position),
                abs(math.degrees(math.remainder(c.yaw_rad - s.yaw_rad, math.tau))),
                abs(c.speed_mps - s.speed_mps),
            )
            for c, s in zip(self.contexts, self.states, strict=True)
            if from_s <= s.stamp_s < to_s
        ]
        return np.max(rows, axis=0)


def outage(from_s, to_s=math.inf):
    return lambda s: None if from_s <= s.stamp_s < to_s else s.position


@pytest.fixture(scope="module")
def town():
    return steer(*WARM_UP, *BLOCKS)


@pytest.fixture(scope="module")
def fixes_only(town):
    return Run(town, lambda s: [])


@pytest.mark.parametrize(
    ("signals", "in_use"),
    [
        (both, BOTH),
        (gyro, ["IMU's yaw rate"]),
        (odometry, ["body-frame velocity", "twist's yaw rate"]),
        (lambda s: odometry(s) + gyro(s), BOTH),
        (lambda s: ground(s) + gyro(s), ["east-north-up velocity", "IMU's yaw rate"]),
    ],
)
def test_a_yaw_rate_shows_turns_as_they_begin(town, fixes_only, signals, in_use):
    run = Run(town, signals)
    assert run.errors()[1] < 4 < 20 < fixes_only.errors()[1]
    assert run.contexts[303].yaw_rate_radps == pytest.approx(math.pi / 8, abs=0.03)
    assert run.tracker.signals_in_use() == in_use
    assert not run.faults


@pytest.mark.parametrize("scale", [0.9, 1.1])
def test_a_wheel_speeds_scale_is_learned(town, scale):
    run = Run(town, lambda s: [BodyVelocity(s.stamp_s, scale * s.speed_mps), *gyro(s)])
    assert run.errors()[2] < 0.2


def test_a_twist_without_a_yaw_rate_is_no_fault(town):
    run = Run(town, lambda s: [BodyVelocity(s.stamp_s, s.speed_mps, 0.0, 0.0)])
    assert run.tracker.signals_in_use() == ["body-frame velocity"]
    assert run.errors()[2] < 0.3
    assert not run.faults


@pytest.mark.parametrize("yaw_rad", [0.0, 1.0, math.pi])
@pytest.mark.parametrize(
    ("signals", "frame"),
    [
        (lambda s: [Velocity(s.stamp_s, s.speed_mps, 0.0)], "body-frame"),
        (lambda s: [BodyVelocity(s.stamp_s, s.velocity.real, s.velocity.imag)], "east-north-up"),
    ],
)
def test_the_fixes_overrule_the_frame_that_a_message_names(signals, frame, yaw_rad):
    run = Run(steer(*WARM_UP, yaw_rad=yaw_rad), signals)
    assert run.tracker.signals_in_use() == [f"{frame} velocity"]
    assert run.errors(15)[2] < 0.4
    assert run.errors(15)[0] < 3
    assert not run.faults


@pytest.mark.parametrize(
    ("signals", "fault"),
    [
        (lambda s: [BodyVelocity(s.stamp_s, 3.6 * s.speed_mps)], "velocity_mismatch"),
        (lambda s: [BodyVelocity(s.stamp_s, 2.237 * s.speed_mps)], "velocity_mismatch"),
        (lambda s: [BodyVelocity(s.stamp_s, -s.speed_mps)], "velocity_mismatch"),
        (lambda s: [BodyVelocity(s.stamp_s, 0.0)], "velocity_mismatch"),
        (lambda s: [BodyVelocity(s.stamp_s, 655.35)], "velocity_invalid"),
        (lambda s: [BodyVelocity(s.stamp_s, 0.0, 0.0, -s.rate_radps + 1e-3)], "yaw_rate_mismatch"),
        (lambda s: [YawRate(s.stamp_s, -s.rate_radps)], "imu_mismatch"),
        (lambda s: [YawRate(s.stamp_s, math.degrees(s.rate_radps))], "imu_mismatch"),
        (lambda s: [YawRate(s.stamp_s, 0.0)], "imu_mismatch"),
        (lambda s: [YawRate(s.stamp_s, s.rate_radps + 0.3)], "imu_mismatch"),
        (lambda s: [YawRate(s.stamp_s, math.nan)], "imu_invalid"),
        (lambda s: [YawRate(s.stamp_s + 37, s.rate_radps)], "imu_stamps"),
    ],
)
def test_a_wrong_signal_is_named_and_never_moves_the_pose(town, fixes_only, signals, fault):
    run = Run(town, signals)
    assert fault in run.world.fault_names()
    assert [astuple(c)[:8] for c in run.contexts] == [astuple(c)[:8] for c in fixes_only.contexts]


def test_a_yaw_rate_waits_for_a_turn_to_show_its_sign():
    run = Run(steer((30, 10, 0)), both)
    assert run.tracker.signals_in_use() == ["body-frame velocity"]
    assert not run.faults


def test_a_twists_yaw_rate_stands_in_for_a_wrong_imu(town):
    run = Run(town, lambda s: [*odometry(s), YawRate(s.stamp_s, -s.rate_radps)])
    assert run.errors()[1] < 4
    assert run.faults == {"imu_mismatch"}


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (lambda s: [BodyVelocity(s.stamp_s, 0.0), *gyro(s)], "velocity_mismatch"),
        (lambda s: [BodyVelocity(29.0, s.speed_mps), *gyro(s)], "velocity_stamps"),
        (lambda s: [*wheels(s), YawRate(s.stamp_s, 0.01)], "imu_mismatch"),
        (gyro, "velocity_stopped"),
        (wheels, "imu_stopped"),
    ],
)
def test_a_signal_that_freezes_or_stops_is_dropped_until_it_recovers(broken, fault):
    states = steer(*WARM_UP, *BLOCKS, *BLOCKS)
    run = Run(states, lambda s: broken(s) if 30 <= s.stamp_s < 50 else both(s))
    assert run.faults == {fault}
    assert run.errors(30, 35)[0] < 15
    assert run.errors(35, 50)[0] < 5
    assert run.errors(80)[1] < 4
    assert run.tracker.signals_in_use() == BOTH
    assert run.world.fault_names() == []


def test_one_wild_reading_does_not_count(town):
    def glitch(s):
        return [BodyVelocity(s.stamp_s, 70.0), YawRate(s.stamp_s, 5.0)]

    run = Run(town, lambda s: glitch(s) if s.stamp_s == 38.5 else both(s))
    assert all(run.errors() < (1, 4, 0.2))
    assert not run.faults


@pytest.mark.parametrize("hop", [20j, -15, 60])
@pytest.mark.parametrize("seconds", [1, 5])
def test_a_hop_of_the_fixes_is_not_blamed_on_the_signals(town, hop, seconds):
    run = Run(town, both, lambda s: s.position + hop * (36 <= s.stamp_s < 36 + seconds))
    assert all(run.errors()[1:] < (4, 0.2))
    assert run.faults <= {"position_jump"}


@pytest.mark.parametrize("noise_m", [0.0, 2.0])
def test_right_signals_are_never_rejected(noise_m):
    stop, u_turn = ((3, 0, 0), (20, 0, 0), (3, 4, 0)), (5, 4, math.pi / 5)
    run = Run(steer(*WARM_UP, *stop, u_turn, (8, 25, 0), (4, 0, 0)), both, noise_m=noise_m)
    assert run.tracker.signals_in_use() == BOTH
    assert not run.faults


@pytest.mark.parametrize("signals", [both, gyro])
def test_a_biased_gyro_does_not_turn_a_standing_car(signals):
    run = Run(steer(*WARM_UP, (3, 0, 0), (120, 0, 0), (3, 7, 0), LEFT), signals)
    assert run.errors()[1] < 6
    assert np.mean([c.speed_mps == 0 == c.yaw_rate_radps for c in run.contexts[400:1500]]) > 0.9


def test_backing_round_a_corner():
    run = Run(steer(*WARM_UP, (3, 0, 0), (2, -3, 0), (8, -3, 0.2), (20, -3, 0)), both)
    assert all(run.errors() < (1, 4, 0.2))
    assert not run.faults


def test_a_speed_without_a_sign_does_not_turn_a_reversing_car_round():
    states = steer(*WARM_UP, (3, 0, 0), (3, 0, 0), (2, -2, 0), (10, -2, 0), (2, 0, 0), (8, 8, 0))
    run = Run(states, lambda s: [BodyVelocity(s.stamp_s, abs(s.speed_mps)), *gyro(s)])
    assert run.contexts[470].speed_mps == pytest.approx(-2, abs=0.7)
    assert all(run.errors()[:2] < (7, 30))
    assert all(run.errors(57) < (1, 5, 0.3))


@pytest.mark.parametrize("rate_hz", [5, 200])
@pytest.mark.parametrize("offset_s", [-0.1, 0.1])
def test_other_rates_and_a_small_offset_of_the_stamps(rate_hz, offset_s):
    states = steer(*WARM_UP, LEFT, (6, 10, 0), rate_hz=rate_hz)
    run = Run(states, lambda s: both(s._replace(stamp_s=s.stamp_s + offset_s)))
    assert all(run.errors() < (2, 6, 0.25))
    assert not run.faults


@pytest.mark.parametrize("late", [Fix, BodyVelocity, YawRate])
def test_it_does_not_matter_which_topic_arrives_late(town, late):
    fixes = [World().fix(s.stamp_s, s.position) for s in town[:300:10]]
    readings = fixes + [signal for s in town[10:300] for signal in both(s)]
    poses = []
    for delay_s in (0.0, 0.35):
        tracker = Tracker(None)
        for each in sorted(readings, key=lambda r: r.stamp_s + delay_s * isinstance(r, late)):
            (tracker.add_fix if isinstance(each, Fix) else tracker.add_signal)(each)
        poses.append([astuple(tracker.context(s.stamp_s))[:8] for s in town[:300]])
    assert poses[0] == poses[1]


@pytest.mark.parametrize("frozen", [False, True], ids=["no fixes", "a repeated position"])
def test_the_pose_carries_on_through_an_outage_with_turns(frozen):
    states = steer(*WARM_UP, *BLOCKS, *BLOCKS, (10, 10, 0))
    world = World()
    repeated = world.fix(0.0, states[590].position)

    def fix(s):
        if frozen and 60 <= s.stamp_s < 90:
            world.tracker.add_fix(Fix(s.stamp_s, repeated.lat, repeated.lon))
        return outage(60, 90)(s)

    run = Run(states, both, fix, world, noise_m=0.0 if frozen else 0.3)
    assert all(run.errors(60, 90) < (5, 4, 0.2))
    assert all(run.errors(91) < (1, 2, 0.2))
    assert not run.faults


@pytest.mark.parametrize("signals", [wheels, both])
def test_a_long_curved_tunnel_is_followed_on_the_map(signals):
    states = steer(*WARM_UP, (10, 20, 0), (40, 20, 0.02), (60, 20, 0))
    world = World(road(*(s.position for s in states[::10]), 2 * states[-1].position))
    run = Run(states, signals, outage(40), world)
    assert run.errors()[0] < 25
    assert all(context.on_road for context in run.contexts[400:])
    assert world.fault_names() == ["dead_reckoning"]


def test_a_speed_alone_carries_the_pose_only_to_the_next_junction():
    states, world = (
        steer((40, 10, 0), yaw_rad=0.0),
        World(road(-50, 300, 600), road(300, 300 + 99j)),
    )
    run = Run(states, wheels, outage(10), world)
    assert run.errors(5, 28)[0] < 5
    assert not any(run.contexts[340:])


def test_a_yaw_rate_alone_carries_no_position(town):
    assert Run(town, gyro, outage(40)).contexts[440] is None


@pytest.mark.parametrize("signals", [lambda s: [], wheels, both])
def test_the_covariance_covers_the_error_and_is_not_far_larger(town, signals):
    run, ratios = Run(town, signals), []
    for state in town[100::3]:
        context = run.tracker.context(state.stamp_s, covariance=True)
        assert np.linalg.eigvalsh(context.covariance).min() > 0
        errors = (
            math.remainder(context.yaw_rad - state.yaw_rad, math.tau),
            context.speed_mps - state.speed_mps,
        )
        ratios.append(np.abs(errors) / np.sqrt(context.covariance.diagonal()[2:4]))
    assert all(np.mean(np.less(ratios, 2), axis=0) > 0.8)
    assert all(np.max(ratios, axis=0) > 0.5)


def test_the_covariance_grows_in_an_outage_and_holds_the_receivers_own_deviation(town):
    tracker = Run(town, both, outage(30)).tracker
    before, after = (tracker.context(s, covariance=True).covariance[:2, :2] for s in (29.0, 59.0))
    assert before.diagonal() == pytest.approx([2.5**2] * 2, abs=0.3)
    assert after.trace() > 2 * before.trace()
