from threading import Event

import numpy as np
import pytest

from driver_gaze_ros.core.context import Context, PatchStyle
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.core.timing import ClockOffset, FixClock, FrameClock
from driver_gaze_ros.core.workers import LatestOnlyWorker
from driver_gaze_ros.inference.preprocessor import Preprocessor
from driver_gaze_ros.networks.header import Inputs
from driver_gaze_ros.nodes.meters import StreamMeter


def frame(stamp_s, value=0):
    return Frame(stamp_s, np.full((4, 4, 3), value, np.uint8))


def sample(feed, frame):
    return feed.sample(feed.add_frame(frame))


def context(stamp_s, value):
    patch = np.full((16, 16), value, np.uint8)
    return Context(stamp_s, 0, 0, 0, 0, 0, 0, 0, np.zeros((0, 2)), np.zeros((0, 5)), patch, patch)


@pytest.mark.parametrize(
    ("rate_hz", "expected"),
    [(25, [56, 57, 58, 59]), (10, [58, 58, 59, 59]), (60, [52, 54, 57, 59])],
)
def test_a_clip_is_resampled_by_time(rate_hz, expected):
    feed = Preprocessor(Inputs((4, 4), clip_length=4, clip_rate_hz=25))
    samples = [sample(feed, frame(1e9 + index / rate_hz, index)) for index in range(60)]
    assert samples[-1]["clip"][:, 0, 0, 0].tolist() == expected


@pytest.mark.parametrize("stamp_s", [10.0, 200.0])
def test_a_clip_starts_afresh_when_time_jumps(stamp_s):
    feed = Preprocessor(Inputs((4, 4), clip_length=4))
    for index in range(10):
        sample(feed, frame(100 + index / 25, index))
    assert sample(feed, frame(stamp_s, 99))["clip"][:, 0, 0, 0].tolist() == [99] * 4


@pytest.mark.parametrize(("stamp_s", "value"), [(9.9, 0), (10, 1), (10.9, 1), (12.9, 2), (13.1, 0)])
def test_a_frame_gets_the_newest_context_that_is_neither_later_nor_stale(stamp_s, value):
    feed = Preprocessor(Inputs(patch=PatchStyle(size_px=16), route=True))
    feed.add_context(context(10, 1))
    feed.add_context(context(11, 2))
    assert np.array_equal(sample(feed, frame(stamp_s))["patch"], np.full((2, 16, 16), value))


@pytest.mark.parametrize(("ahead_s", "offset_s"), [(0.3, 0), (-18, -18), (1.7e9, 1.7e9)])
def test_clocks_that_disagree_are_related_but_latency_is_left(ahead_s, offset_s):
    clocks = ClockOffset()
    for now_s in np.arange(0, 6, 0.04):
        clocks.see_receiver(50 + now_s, now_s)
        clocks.see_camera(50 + now_s + ahead_s, now_s)
    assert clocks.offset_s == pytest.approx(offset_s, abs=1e-3)


def test_a_looping_bag_is_not_taken_for_a_second_clock():
    clocks = ClockOffset()
    for now_s in np.arange(0, 30, 0.04):
        clocks.see_receiver((now_s - 0.9) % 8 + 0.9, now_s)  # the first fix of a pass comes late
        clocks.see_camera(now_s % 8, now_s)
        assert clocks.offset_s == 0


@pytest.mark.parametrize("rate", [0.5, 1, 4])
def test_the_fix_clock_runs_at_the_pace_of_the_fixes(rate):
    clock = FixClock()
    assert clock.stamp_at(0) is None
    for second in range(4):
        clock.see_fix(100 + second, second / rate)
    assert clock.stamp_at(3.5 / rate) == pytest.approx(103.5)


@pytest.mark.parametrize(
    ("stamps_s", "taken_s"),
    [
        ([5.0, 5.1, 5.1, 5.3, 5.2, 5.4], [5.0, 5.1, None, 5.3, None, 5.4]),
        ([5.0, 9.0, 7.0, 7.1, 60.0], [5.0, 9.0, 7.0, 7.1, 60.0]),
        ([5.1, 5.2, 5.0, 5.1, 5.2, 5.0], [5.1, 5.2, 5.0, 5.1, 5.2, 5.0]),
        ([0, 0, 5.0], [100, 101, 5.0]),
        ([5.0] * 6 + [5.1], [5.0, None, None, None, 104, 105, 5.1]),
    ],
    ids=["repeated and late", "seeks", "a short loop", "zero", "stuck"],
)
def test_the_stamp_under_which_a_frame_is_taken(stamps_s, taken_s):
    clock = FrameClock()
    assert [clock.stamp(own_s, 100 + n) for n, own_s in enumerate(stamps_s)] == taken_s


def test_a_late_frame_does_not_count_as_more_than_the_gap_that_it_left():
    meter = StreamMeter()
    for index in (0, 1, 2, 3, 4, 5, 5, 6, 7, 3, 8, 11):
        meter.see(100 + index / 25)
    assert meter.dropped == 2


def test_slow_work_skips_to_the_newest_item():
    started, release, finished, done = Event(), Event(), Event(), []

    def work(item):
        started.set()
        release.wait()
        done.append(item)
        if item == 9:
            finished.set()

    worker = LatestOnlyWorker(work)
    worker.submit(1)
    started.wait()
    for item in range(2, 10):
        worker.submit(item)
    release.set()
    finished.wait(10)
    worker.close()
    assert (done, worker.skipped) == ([1, 9], 7)


def test_a_failure_on_the_thread_is_raised_to_the_caller():
    tried = Event()
    worker = LatestOnlyWorker(lambda item: tried.set() or 1 / item)
    worker.submit(0)
    tried.wait()
    worker.close()
    with pytest.raises(ZeroDivisionError):
        worker.submit(1)
