"""Choosing the road, and the road ahead."""

import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from streets.simulation import World, bend, degrees_apart, grid, ramp, road, travel

from driver_gaze_ros.core.context import Velocity
from driver_gaze_ros.drives.tracks import read_track
from driver_gaze_ros.streets.load import load_map
from driver_gaze_ros.streets.tracker import Tracker

TOWN = World(*grid())


def ahead_of(world, context):
    """The road ahead, in the world's frame."""
    return world.where(context) + context.road_ahead @ (1, 1j) * np.exp(1j * context.yaw_rad)


def approach(*roads):
    """The world, and the context of a car that has come from the west to 30 m before the origin."""
    world = World(*roads)
    return world, world.drive(travel((11, 10), start=-130))[-1]


@pytest.mark.parametrize("tag", ["yes", "-1"])
def test_the_nearer_carriageway_is_not_taken_against_its_traffic(tag):
    way = 1 if tag == "yes" else -1
    world = World(
        road(-500 * way, 500 * way, oneway=tag), road(500 * way + 12j, -500 * way + 12j, oneway=tag)
    )
    contexts = world.drive(travel((20, 15), start=-200 + 9j))
    assert [world.where(c).imag for c in contexts[2:]] == pytest.approx([0] * 18, abs=0.01)


def test_the_wrong_way_down_a_one_way_street_is_off_the_road():
    contexts = World(road(500, -500, oneway="yes")).drive(travel((10, 10)))
    assert not any(context.on_road for context in contexts[1:])


@pytest.mark.parametrize("east_mps", [10, -10])
def test_a_converted_bags_first_velocity_settles_which_way_is_ahead(east_mps):
    world = World(road(-500, 500))
    world.tracker.add_fix(world.fix(0.0, 0j))
    world.tracker.add_signal(Velocity(0.1, east_mps, 0.0, converted=True))
    context = world.tracker.context(0.1)
    assert context.speed_mps == pytest.approx(10, abs=0.1)
    assert np.cos(context.yaw_rad) == pytest.approx(east_mps / 10, abs=0.01)
    assert context.road_ahead[-1] == pytest.approx((120, 0), abs=0.1)


def test_drift_does_not_reach_a_parallel_road():
    world = World(road(-100, 900), road(-100 + 16j, 900 + 16j))
    contexts = world.drive(travel((20, 15), (5, 15 + 2j), (5, 15), (5, 15 - 2j), (10, 15)))
    assert max(abs(world.where(c).imag) for c in contexts) < 0.01


def test_a_parked_vehicle_is_matched_to_the_road_on_which_its_fixes_settle():
    world = World(road(-200, 200), road(-200 + 20j, 200 + 20j))
    settling = [(t, 2j + 16j * math.exp(-t / 20), 0) for t in range(120)]
    contexts = world.drive(settling, noise_m=0.2)
    assert [world.where(c).imag for c in contexts[60:]] == pytest.approx([0] * 60, abs=0.01)


def test_a_slow_vehicle_keeps_its_direction_through_a_long_stop():
    contexts = World(road(-500, 500)).drive(travel((30, -2), (300, 0)), noise_m=0.1)
    assert max(degrees_apart(c.course_deg, 270) for c in contexts[10:]) < 10


def test_a_long_stop_corrects_a_wrong_road():
    world = World(road(-500, 500), road(-500 + 20j, 500 + 20j))
    arrival = travel((6, 10), ramp(10, 0), (600, 0))
    drifting = [(t, p + 12j * math.exp(-max(t - 11, 0) / 30), v) for t, p, v in arrival]
    contexts = world.drive(drifting, noise_m=0.2)
    assert world.where(contexts[10]).imag == pytest.approx(20, abs=0.01)
    assert world.where(contexts[240]).imag == pytest.approx(0, abs=0.01)
    assert degrees_apart(contexts[-1].course_deg, 90) < 1


def test_a_wrong_choice_between_parallel_roads_does_not_last():
    world = World(road(-100, 3000), road(-100 + 10j, 3000 + 10j))
    contexts = world.drive(travel((60, 15), (10, 15 - 0.5j), (40, 15), start=8j))
    assert world.where(contexts[59]).imag == pytest.approx(10, abs=0.01)
    assert world.where(contexts[95]).imag == pytest.approx(0, abs=0.01)


def test_a_bridge_is_no_junction():
    _, context = approach(road(-200, 200), road(-200j, 200j))
    assert len(context.junctions) == 0


def test_a_turn_is_seen_by_the_time_it_is_made():
    world = World(*grid())
    truth = travel((8, 8), bend(8, math.pi / 2, 3), (5, 8j), start=100 - 64 - 48 / math.pi)
    contexts = world.drive(truth)
    assert ahead_of(world, contexts[7])[-1].imag == pytest.approx(0, abs=0.1)
    assert ahead_of(world, contexts[11])[-1].real == pytest.approx(100, abs=0.1)


def test_road_ahead_and_junctions_are_in_the_vehicle_frame():
    world = World(
        road(-200j, 0, 50j, 300j), road(0, -100), road(-100 + 50j, 50j, 100 + 50j, oneway="yes")
    )
    context = world.drive(travel((11, 10j), start=-130j))[-1]
    assert context.road_ahead == pytest.approx(np.c_[0:121:5, np.zeros(25)], abs=0.05)
    assert context.junctions == pytest.approx(
        np.array([[30, 0, 30, 1, 0], [80, 0, 80, 1, 1]]), abs=0.05
    )


def test_road_ahead_stops_at_a_dead_end():
    _, context = approach(road(-200, 2))
    assert context.road_ahead[-1] == pytest.approx((30, 0), abs=0.05)


@pytest.mark.parametrize(
    ("straight_on", "bends"),
    [
        (road(0, 200, highway="primary"), False),
        (road(0, 200, highway="service"), True),
        (road(0, 200, highway="footway"), True),
        (road(200, 0, highway="primary", oneway="yes"), True),
        (road(0, 10, highway="primary"), True),
    ],
    ids=["same class", "lesser", "footpath", "no entry", "stub"],
)
def test_road_ahead_at_a_fork(straight_on, bends):
    world, context = approach(road(-200, 0, 200 + 80j, highway="primary"), straight_on)
    assert ahead_of(world, context)[-1].imag == pytest.approx(33.4 * bends, abs=0.1)


@pytest.mark.parametrize("side", [1, -1], ids=["right-hand traffic", "left-hand traffic"])
def test_road_ahead_goes_round_a_roundabout_and_straight_on(side):
    ring = 15 * np.exp(1j * side * np.linspace(0, math.tau, 25))
    arms = [road(15 * out, 200 * out) for out in (1, 1j, -1, -1j)]
    world, context = approach(road(*ring, junction="roundabout"), *arms)
    ahead = ahead_of(world, context)
    assert (side * ahead.imag).min() == pytest.approx(-15, abs=0.5)
    assert ahead[-1] == pytest.approx(120 - 30 + 30 - 15 * math.pi, abs=0.5)


def test_road_ahead_laps_a_closed_circuit():
    world = World(road(*(40 * np.exp(1j * np.linspace(0, math.tau, 61))), oneway="yes"))
    contexts = world.drive(travel(bend(10j, 15, 60), start=40))
    assert all(len(context.road_ahead) == 25 for context in contexts)
    assert np.abs(ahead_of(world, contexts[-1])) == pytest.approx(40, abs=0.1)


@given(
    turns=st.lists(st.sampled_from([1, 1j, -1j]), min_size=2, max_size=3),
    bias=st.complex_numbers(max_magnitude=6),
    seed=st.integers(0, 99),
)
def test_any_drive_through_a_grid_is_matched_away_from_the_corners(turns, bias, seed):
    TOWN.tracker = Tracker(TOWN.map)
    truth = travel(*((10, 10 * direction) for direction in np.cumprod([1, *turns])))
    contexts = TOWN.drive([(t, p + bias, v) for t, p, v in truth], noise_m=0.5, seed=seed)
    for context, (stamp_s, position, velocity) in zip(contexts, truth, strict=True):
        assert context.on_road
        assert context.road_ahead[0] == pytest.approx((0, 0), abs=1e-6)
        if 4 <= stamp_s % 10 <= 8:
            assert ((TOWN.where(context) - position) / velocity).imag == pytest.approx(0, abs=0.01)
            assert degrees_apart(np.degrees(context.yaw_rad), np.angle(velocity, deg=True)) < 25


@given(
    start=st.complex_numbers(max_magnitude=150),
    velocities=st.lists(st.complex_numbers(max_magnitude=20), min_size=1, max_size=3),
)
def test_however_the_fixes_wander_the_road_ahead_is_on_the_roads(start, velocities):
    TOWN.tracker = Tracker(TOWN.map)
    for context in TOWN.drive(travel(*((3, v) for v in velocities), start=start), noise_m=1):
        ahead = ahead_of(TOWN, context)
        off_grid_m = np.abs((np.c_[ahead.real, ahead.imag] + 50) % 100 - 50).min(axis=1)
        assert np.all(off_grid_m < 0.1)
        assert np.all(np.abs(np.diff(ahead)) < 5.01)
        assert np.all(np.diff(context.junctions[:, 2]) > 0)


def test_real_tracks(data):
    shares = []
    for folder in sorted((data / "matching").iterdir()):
        road_map = load_map(folder / "map.osm")
        tracker, matched = Tracker(road_map), []
        for fix in read_track(folder / "fixes.csv"):
            tracker.add_fix(fix)
            context = tracker.context(fix.stamp_s)
            matched.append((context.east_m, context.north_m))
        lat, lon = np.loadtxt(folder / "route.csv", delimiter=",", skiprows=1).T
        route = shapely.linestrings(*road_map.projection.to_metres(lat, lon))
        shares.append(shapely.dwithin(route, shapely.points(matched), 1.0).mean())
    assert np.mean(shares) >= 0.94
