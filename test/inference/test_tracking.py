"""Ids over time, for objects and for attention points, on made-up boxes and densities."""

from itertools import islice

import numpy as np
import pytest

from driver_gaze_ros import Predictor
from driver_gaze_ros.core.objects import PERSON, VEHICLE
from driver_gaze_ros.drives.video import Video
from driver_gaze_ros.inference.objects import MIN_SCORES, NO_ID, Detections
from driver_gaze_ros.inference.points import PointTracker, find_peaks
from driver_gaze_ros.inference.tracking import ObjectTracker

RATES_HZ = 10, 25, 60
SIZE = 640, 480


def box(x, score=0.9, kind=PERSON, height=0.2):
    """As thin as a pedestrian 10 m away."""
    return kind, score, x - 0.012, 0.5 - height / 2, x + 0.012, 0.5 + height / 2


def track(boxes_at, rate_hz, seconds=2.0, tracker=None):
    """For each frame's time, the x of each reported id."""
    tracker, frames = tracker or ObjectTracker(), {}
    for time_s in np.arange(round(seconds * rate_hz)) / rate_hz:
        rows = np.reshape(boxes_at(time_s), (-1, 6))
        tracker.update(time_s, Detections(rows[:, 0].astype(int), rows[:, 1], rows[:, 2:]))
        found = tracker.at(time_s)
        found = found.where(found.ids != NO_ID)
        frames[time_s] = dict(zip(found.ids, found.boxes[:, ::2].mean(1), strict=True))
    return frames


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_two_people_who_pass_each_other_keep_their_ids(rate_hz):
    random = np.random.default_rng(0)

    def boxes_at(time_s):
        places = np.array([0.2 + 0.3 * time_s, 0.78 - 0.3 * time_s]) + random.normal(0, 0.002, 2)
        return [box(x) for x in (random.permutation(places) if time_s else places)]

    for time_s, found in track(boxes_at, rate_hz).items():
        assert found == pytest.approx({1: 0.2 + 0.3 * time_s, 2: 0.78 - 0.3 * time_s}, abs=0.015)


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_a_short_miss_is_bridged_and_a_longer_one_keeps_the_id(rate_hz):
    def boxes_at(time_s):
        return [] if 0.65 < time_s < 0.85 or 1.25 < time_s < 1.75 else [box(0.2 + 0.2 * time_s)]

    for time_s, found in track(boxes_at, rate_hz).items():
        if 1.59 < time_s < 1.75:
            assert not found
        elif not 1.5 < time_s < 1.6:
            assert found == pytest.approx({1: 0.2 + 0.2 * time_s}, abs=0.01)


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_one_frame_is_not_reported_but_a_tenth_of_a_second_is(rate_hz):
    frames = track(lambda time_s: [box(0.3)] * int(time_s == 0.2 or time_s >= 1), rate_hz)
    assert 1 < min(time_s for time_s, found in frames.items() if found) <= 1.1
    assert list(frames.values())[-1].keys() == {1}


def test_slow_frames_do_not_wait_for_confirmation():
    frames = track(lambda time_s: [box(0.3)] * int(time_s >= 1), rate_hz=2)
    assert [list(found) for found in frames.values()] == [[], [], [1], [1]]


def test_a_weak_detection_keeps_an_object_but_starts_none():
    weak = 0.85 * MIN_SCORES[PERSON]
    frames = track(lambda time_s: [box(0.3, 0.9 if time_s < 0.5 else weak), box(0.7, weak)], 10)
    assert all(found == pytest.approx({1: 0.3}) for found in frames.values())


def test_a_faint_detection_keeps_only_the_id():
    frames = track(lambda t: [box(0.3, 0.5 * MIN_SCORES[PERSON] if 0.3 < t < 1.5 else 0.9)], 10)
    assert [list(frames[time_s]) for time_s in (0.2, 1.4, 1.9)] == [[1], [], [1]]


def test_what_leaves_by_the_side_is_not_carried_on():
    frames = track(lambda time_s: [box(0.98)] * int(time_s < 1), 10)
    assert [list(frames[time_s]) for time_s in (0.9, 1.0)] == [[1], []]


@pytest.mark.parametrize("other", [box(0.8), box(0.3, kind=VEHICLE), box(0.3, height=0.6)])
def test_an_id_does_not_pass_to_something_else(other):
    frames = track(lambda time_s: [box(0.3) if time_s < 1 else other], 10)
    assert frames[1.9].keys() == {2}


def test_a_clock_that_steps_back_starts_afresh_with_new_ids():
    tracker = ObjectTracker()
    track(lambda _: [box(0.3)], 10, tracker=tracker)
    assert track(lambda _: [box(0.3)], 10, tracker=tracker)[0].keys() == {2}


def blobs(*peaks):
    """Gaussians at (u, weight), halfway down."""
    v, u = np.mgrid[:48, :64] * 10 + 4.5
    density = sum(weight * np.exp(-((u - x) ** 2 + (v - 240) ** 2) / 1800) for x, weight in peaks)
    return density / density.sum()


def follow(peaks_at, rate_hz=10, seconds=3, **settings):
    tracker = PointTracker(**settings)
    times_s = np.arange(seconds * rate_hz) / rate_hz
    return {time_s: tracker.update(time_s, blobs(*peaks_at(time_s)), SIZE) for time_s in times_s}


def test_a_first_density_gives_all_its_peaks():
    density = blobs((100, 0.6), (300, 0.33), (500, 0.07))
    points = PointTracker().update(0, density, SIZE)
    assert points[:, :3] == pytest.approx(find_peaks(density, SIZE))
    assert list(points[:, 3]) == [1, 2, 3]


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_a_passing_peak_is_no_point_but_a_lasting_one_is(rate_hz):
    frames = follow(lambda t: [(200, 0.7), (500, 0.3 * (0.5 < t < 0.7 or t >= 2))], rate_hz)
    assert 2.2 < min(time_s for time_s, points in frames.items() if len(points) > 1) < 2.35


def test_points_keep_their_ids_as_they_move_and_change_rank():
    frames = follow(lambda t: [(100 + 40 * t, 0.8 - 0.2 * t), (500, 0.2 + 0.2 * t)])
    assert frames[1.0][:, [0, 3]] == pytest.approx(np.array([[140, 1], [500, 2]]), abs=1)
    assert frames[2.0][:, [0, 3]] == pytest.approx(np.array([[500, 2], [180, 1]]), abs=1)


def test_attention_that_jumps_is_followed_at_once_and_leaves_nothing_behind():
    frames = follow(lambda t: [(100 if t < 1 else 500, 1)])
    assert frames[1.0] == pytest.approx(np.array([[500, 240, 1, 2]]), abs=0.1)


def test_a_peak_that_merges_stays_for_a_moment_with_its_part_of_the_basin():
    frames = follow(lambda t: [(200, 0.7), (300 if t < 1 else 270, 0.3)])
    assert len(find_peaks(blobs((200, 0.7), (270, 0.3)), SIZE)) == 1
    assert list(frames[1.5][:, 3]) == [1, 2]
    assert frames[1.5][:, 2] == pytest.approx((0.74, 0.26), abs=0.03)
    assert frames[2.5][:, 2:] == pytest.approx(np.array([[1, 1]]))


def test_the_limits_on_points_hold():
    random = np.random.default_rng(0)
    frames = follow(
        lambda _: zip(range(60, 640, 130), random.random(5), strict=True),
        max_points=2,
        min_weight=0.1,
    )
    assert all(1 <= len(points) <= 2 and points[:, 2].min() >= 0.1 for points in frames.values())


def test_the_second_point_is_steady_in_a_real_town(data):
    predictor = Predictor()
    frames = islice(Video(data / "kitti/town.mp4").frames(), 120)
    has_second = [len(predictor.run(predictor.add_frame(frame)).points) > 1 for frame in frames]
    assert np.count_nonzero(np.diff(has_second)) <= 6  # in twelve seconds
