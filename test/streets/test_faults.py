"""What GNSS receivers and drivers really do."""

import math

import numpy as np
import pytest
from streets.simulation import World, bend, degrees_apart, grid, ramp, road, travel

from driver_gaze_ros.core.context import Fix, Velocity

STREET = road(-500, 0, 5000)
TO_A_HALT = (10, 10j), ramp(10j, 0)  # 125 m northward


def correct(velocity):
    return velocity


@pytest.mark.parametrize(
    "bad",
    [(math.nan, math.nan), (0.0, 0.0), (91.0, 11.0), (48.0, math.inf), (48.0, 11.0, 5000.0)],
)
def test_a_fix_without_a_position_is_ignored(bad):
    world = World(STREET)
    world.tracker.add_fix(Fix(-1.0, *bad))
    assert world.tracker.context(-1.0) is None
    world.drive(travel((10, 10)))
    world.tracker.add_fix(Fix(10.0, *bad))
    assert world.where(world.tracker.context(10.0)) == pytest.approx(100, abs=0.5)
    assert "no_position" in world.fault_names()


def test_a_fix_that_admits_to_being_poor_hardly_counts():
    world = World()
    world.drive(travel((10, 10)))
    world.tracker.add_fix(world.fix(10.0, 100 + 25j, sigma_m=40.0))
    assert world.where(world.tracker.context(10.0)) == pytest.approx(100, abs=1)


@pytest.mark.parametrize("velocity", [None, correct])
@pytest.mark.parametrize("rate_hz", [1, 10])
def test_a_brief_jump_is_ridden_out(rate_hz, velocity):
    world, truth = World(*grid(8)), travel((30, 10), rate_hz=rate_hz)
    jumpy = [(t, p + 500j * (15 <= t < 17), v) for t, p, v in truth]
    contexts = world.drive(jumpy, velocity=velocity)
    assert world.errors_m(contexts, truth)[2 * rate_hz :].max() < 1
    assert max(degrees_apart(c.course_deg, 90) for c in contexts[2 * rate_hz :]) < 1
    assert world.fault_names() == []


@pytest.mark.parametrize("hop", [20j, -25, 15 + 15j])
@pytest.mark.parametrize("seconds", [1, 5])
def test_a_short_hop_invents_no_turn_and_no_speed(hop, seconds):
    world = World(*grid(8))
    hopping = [(t, p + hop * (24 <= t < 24 + seconds), v) for t, p, v in travel((35, 10))]
    contexts = world.drive(hopping, noise_m=0.2)[5:]
    assert max(degrees_apart(c.course_deg, 90) for c in contexts) < 5
    assert max(abs(c.speed_mps - 10) for c in contexts) < 1.5
    assert all(c.road_ahead[-1][0] > 115 for c in contexts)


@pytest.mark.parametrize(("rate_hz", "hop"), [(1, 5j), (1, -8j), (1, 6), (10, 1j), (10, -3j)])
def test_a_step_of_a_few_metres_is_no_turn(rate_hz, hop):
    stepped = [(t, p + hop * (t >= 14), v) for t, p, v in travel((19, 10), rate_hz=rate_hz)]
    contexts = World().drive(stepped, noise_m=0.05)[12 * rate_hz :]
    assert max(degrees_apart(c.course_deg, 90) for c in contexts) < 2
    assert max(abs(c.speed_mps - 10) for c in contexts) < 0.5


def test_an_emergency_stop_is_no_hop():
    contexts = World().drive(travel((15, 20), ramp(20, 0, 2.5), (3, 0)), noise_m=0.05)
    assert contexts[16].speed_mps < 17
    assert contexts[17].speed_mps < 8


def test_a_lasting_jump_is_reported_and_then_followed():
    world = World(*grid(8))
    moved = [(t, p + 500j * (t >= 15), v) for t, p, v in travel((25, 10))]
    world.drive(moved[:16])
    assert "position_jump" in world.fault_names()
    contexts = world.drive(moved[16:])
    assert world.errors_m(contexts, moved[16:])[2:].max() < 1
    assert max(abs(c.speed_mps) for c in contexts) < 11


def test_velocity_carries_the_pose_through_a_curved_tunnel():
    truth = travel((10, 20), bend(20, 1.0, 120), (10, 20 * np.exp(1j)), rate_hz=5)
    world = World(road(-100, *(position for _, position, _ in truth[::10]), truth[-1][1]))

    def biased(velocity):
        return velocity * 1.005 * np.exp(0.005j)

    world.drive(truth[:50], velocity=biased)
    inside = world.drive(truth[50:650], velocity=biased, fixes=False)
    assert all(context.on_road for context in inside)
    assert world.errors_m(inside, truth[50:650]).max() < 20  # the bias alone makes 12
    assert "dead_reckoning" in world.fault_names()
    after = world.drive(truth[650:], velocity=biased)
    assert world.errors_m(after, truth[650:])[5:].max() < 2
    assert world.fault_names() == []


def test_dead_reckoning_ends():
    world, truth = World(STREET), travel((200, 10))
    world.drive(truth[:5], velocity=correct)
    contexts = world.drive(truth[5:], velocity=correct, fixes=False)
    assert contexts[170] is not None
    assert contexts[-1] is None


def test_a_tunnel_without_velocity_gives_no_context_until_its_end():
    world, truth = World(STREET), travel((140, 20))
    world.drive(truth[:10])
    assert world.where(world.tracker.context(12.0)) == pytest.approx(240, abs=1)
    assert world.tracker.context(14.0) is None
    after = world.drive(truth[130:])
    assert world.errors_m(after, truth[130:]).max() < 1
    assert [c.speed_mps for c in after] == pytest.approx([20] * 10, abs=0.5)


@pytest.mark.parametrize("roads", [grid(), []], ids=["map", "no map"])
@pytest.mark.parametrize("noise_m", [0.5, 3.0])
def test_ten_minutes_of_jitter_at_a_red_light(noise_m, roads):
    world, truth = World(*roads), travel(*TO_A_HALT, (600, 0), ramp(0, 10j), (5, 10j), start=-35j)
    contexts = world.drive(truth, noise_m=noise_m)
    waiting = contexts[25:615]
    assert np.ptp([(c.course_deg + 180) % 360 for c in waiting]) < 2
    assert degrees_apart(waiting[-1].course_deg, 0) < (1 if roads else 45)
    assert np.mean([c.speed_mps == 0 == c.yaw_rate_radps for c in waiting]) > 0.98
    assert world.errors_m(waiting, truth[25:615]).max() < 2 * noise_m
    assert contexts[-1].speed_mps == pytest.approx(10, abs=1 + noise_m)


@pytest.mark.parametrize("seed", range(4))
def test_slow_drift_at_a_red_light_does_not_turn_the_car(seed):
    world, drift, drifting = World(*grid()), 0j, []
    kicks = np.random.default_rng(seed).normal(0, 0.5, (615, 2)) @ (1, 1j)
    for (t, p, v), kick in zip(travel(*TO_A_HALT, (600, 0), start=-35j), kicks, strict=True):
        drift = 0.98 * drift + kick  # 2.5 m on each axis
        drifting.append((t, p + drift, v))
    assert max(degrees_apart(c.course_deg, 0) for c in world.drive(drifting)[20:]) < 5


def test_a_car_that_stops_across_its_road_keeps_its_heading():
    world = World(STREET)
    truth = travel(
        (10, 8), ramp(8, 3), bend(3, math.pi / 2, 3), ramp(3j, 0, 2), (20, 0), rate_hz=10
    )
    assert degrees_apart(world.drive(truth)[-1].course_deg, 0) < 15


@pytest.mark.parametrize("velocity", [None, correct])
@pytest.mark.parametrize("one_way", ["yes", "no"])
def test_reversing_keeps_the_heading(one_way, velocity):
    world = World(road(-100j, 115j, 500j, oneway=one_way), road(115j, 100 + 115j))
    truth = travel(*TO_A_HALT, (3, 0), ramp(0, -2j, 2), (10, -2j))
    contexts = world.drive(truth, velocity=velocity)
    assert max(degrees_apart(c.course_deg, 0) for c in contexts[2:]) < 2
    assert contexts[-1].speed_mps == pytest.approx(-2, abs=0.2)
    assert world.errors_m(contexts, truth)[-5:].max() < 1
    assert contexts[-1].road_ahead[-1] == pytest.approx((120, 0), abs=1)


@pytest.mark.parametrize(
    "turn",
    [[], [ramp(10, -10, 8)], [ramp(10, 3), bend(3, math.pi, 5), ramp(-3, -10)]],
    ids=["at once", "on the spot", "u-turn"],
)
def test_out_and_back(turn):
    world, truth = World(STREET), travel((30, 10), *turn, (25, -10))
    contexts = world.drive(truth, noise_m=0.5)
    assert all(context.on_road for context in contexts)
    assert max(degrees_apart(c.course_deg, 270) for c in contexts[-22:]) < 10
    assert [world.where(c).real for c in contexts] == pytest.approx(
        [p.real for _, p, _ in truth], abs=7
    )
    assert contexts[-1].road_ahead[-1][0] > 115


def test_leaving_the_map_and_coming_back():
    world = World(road(-200, 300), road(-200 + 200j, 300 + 200j))
    truth = travel((50, 10), bend(10, math.pi, 10 * math.pi), (50, -10))
    away = world.drive(truth[:60])
    assert [c.on_road for c in away[:30]] == [True] * 30
    assert [c.on_road for c in away[34:]] == [False] * 26
    assert world.errors_m(away[34:], truth[34:60]).max() < 1
    assert away[-1].junctions.shape == (0, 5)
    assert "off_map" in world.fault_names()
    back = world.drive(truth[60:])
    assert all(context.on_road for context in back[-26:])
    assert world.fault_names() == []


def test_a_field_inside_the_map_is_off_the_road():
    world = World(*grid(1, 500))
    assert not world.drive(travel((10, 5), start=200 + 200j))[-1].on_road
    assert "off_road" in world.fault_names()


def test_the_map_of_another_continent_does_not_bend_speed_or_course():
    world = World(STREET)
    world.plane = World(lat=37.8, lon=-122.4).plane
    context = world.drive(travel((10, 10j)), velocity=correct)[-1]
    assert degrees_apart(context.course_deg, 0) < 0.5
    assert context.speed_mps == pytest.approx(10, abs=0.1)
    assert len(world.fault_names()) == 1
    assert "off_map" in world.fault_names()


@pytest.mark.parametrize("rate_hz", [1, 20])
@pytest.mark.parametrize(
    "wrong",
    [lambda v: 0, lambda v: 3.6 * v, lambda v: -v, lambda v: v * np.exp(1j)],
    ids=["zeros", "km/h", "negated", "turned"],
)
def test_a_velocity_that_contradicts_the_fixes_is_ignored(wrong, rate_hz):
    world, truth = (
        World(*grid()),
        travel((15, 15j), *TO_A_HALT, (20, 0), start=-300j, rate_hz=rate_hz),
    )
    contexts = world.drive(truth, velocity=wrong)
    assert "velocity_mismatch" in world.fault_names()
    settled = slice(3 * rate_hz, 15 * rate_hz)
    assert world.errors_m(contexts, truth)[settled].max() < 1
    assert max(degrees_apart(c.course_deg, 0) for c in contexts[settled]) < 1
    assert all(c.speed_mps == pytest.approx(15, abs=0.5) for c in contexts[settled])


def test_a_north_east_down_velocity_is_named():
    world = World()
    world.drive(
        travel((10, 10j), bend(10j, -math.pi / 2, 4), (5, 10)),
        velocity=lambda v: 1j * v.conjugate(),
    )
    assert world.fault_names() == ["velocity_mismatch"]


def test_a_velocity_that_recovers_is_trusted_again():
    world, truth = World(STREET), travel((30, 10))
    world.drive(truth[:10], velocity=lambda v: 0)
    world.drive(truth[10:], velocity=correct)
    assert world.fault_names() == []


@pytest.mark.parametrize("rate_hz", [1, 20])
def test_a_correct_velocity_is_never_rejected(rate_hz):
    world = World()
    legs = (10, 25), ramp(25, 0, 4), (20, 0), ramp(0, 8, 3), bend(8, math.pi, 6), (5, -8)
    for seed, sample in enumerate(travel(*legs, rate_hz=rate_hz)):
        world.drive([sample], noise_m=1.5, seed=seed, velocity=correct)
        assert world.fault_names() == []


def test_a_velocity_on_another_clock_is_ignored():
    world = World(STREET)
    world.drive(travel((10, 10)))
    world.tracker.add_signal(Velocity(1.7e9, 0.0, 0.0))
    assert "velocity_stamps" in world.fault_names()
    assert world.tracker.context(1.7e9) is None


@pytest.mark.parametrize(
    ("lat", "lon"),
    [(-33.9, 151.2), (-34.6, -58.4), (48.0, 12.0), (-16.8, 180.0), (0.0, 32.0), (78.2, 15.6)],
    ids=["south", "west", "zone edge", "date line", "equator", "arctic"],
)
def test_anywhere_on_earth(lat, lon):
    world, truth = World(*grid(), lat=lat, lon=lon), travel((40, 10), start=-205)
    contexts = world.drive([(t, p + 3j, v) for t, p, v in truth])
    assert world.errors_m(contexts, truth)[3:].max() < 0.1
    assert max(degrees_apart(c.course_deg, 90) for c in contexts[3:]) < 0.1
    assert contexts[-1].speed_mps == pytest.approx(10, abs=0.01)
