"""Ground truth from a user's own bag: images and measured gaze, and nothing else."""

import subprocess
import sys

import numpy as np
import pytest

from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import Frame, FrameInfo
from driver_gaze_ros.core.gaze import Gaze
from driver_gaze_ros.drives.bag_reader import Bag, _unpack_gaze, typestore
from driver_gaze_ros.drives.bag_writer import write_bag
from driver_gaze_ros.drives.drive import Drive, interleave
from driver_gaze_ros.drives.storage.common import Message, Topic
from driver_gaze_ros.drives.truth import read_truth

SIZE = 320, 240


def record(path, gaze):
    """Three seconds at 10 Hz, from stamp 100."""
    frames = (Frame(100 + n / 10, np.zeros((*SIZE[::-1], 3), np.uint8)) for n in range(30))
    write_bag(Drive(interleave(frames, gaze)), path)
    return Bag(path)


def test_sigma_scales_with_the_width_and_the_window_is_one_second(tmp_path):
    gaze = [Gaze(101.05, 200, 60), Gaze(101.06, 9, 9, code=2), Gaze(102.5, np.nan, np.nan)]
    truth = read_truth(record(tmp_path / "bag", gaze), SIZE)
    assert [i for i in range(30) if truth.map_at(i) is not None] == list(range(6, 16))
    density = truth.map_at(10)
    assert (density.shape, density.dtype) == ((240, 320), np.float32)
    assert density.sum() == pytest.approx(1)
    assert np.unravel_index(density.argmax(), density.shape) == (60, 200)
    assert density.sum(0) @ (np.arange(320) - 200) ** 2 == pytest.approx(10**2, rel=1e-3)
    assert (truth.source, truth.labels_at(10), truth.index_at(101.01)) == ("gaze", {}, 10)


def test_frame_infos_stand_for_the_same_frames(tmp_path):
    bag = record(tmp_path / "bag", [Gaze(101, 1, 1)])
    frames = [frame for _, frame in bag.drive(["image"]).events]
    infos = [info for _, info in bag.drive(["image"], pixels=False).events]
    assert infos == [FrameInfo(frame.stamp_s, SIZE) for frame in frames]
    assert read_truth(bag, (8, 6)).stamps_s.tolist() == [frame.stamp_s for frame in frames]


def test_zero_stamps_are_replaced_as_the_predictor_replaces_them(tmp_path):
    black = np.zeros((*SIZE[::-1], 3), np.uint8)
    events = (
        (100 + n / 10, item) for n in range(30) for item in (Gaze(0, 160, 120), Frame(0, black))
    )
    write_bag(Drive(events), tmp_path / "bag")
    truth = read_truth(Bag(tmp_path / "bag"), (8, 6))
    assert truth.index_at(101.2) == 12
    assert truth.map_at(12) is not None


@pytest.mark.parametrize("offset_s", [-2, 37])
def test_gaze_on_another_clock_meets_its_frames(tmp_path, offset_s):
    black = np.zeros((*SIZE[::-1], 3), np.uint8)
    events = []
    for n in range(30):
        time_s = 100 + n / 10
        gaze = Gaze(time_s + offset_s, 150 if n < 15 else 190, 120)
        events += [(time_s, gaze), (time_s, Frame(time_s, black))]
    write_bag(Drive(iter(events)), tmp_path / "bag")
    truth = read_truth(Bag(tmp_path / "bag"), SIZE)
    assert [truth.map_at(index).sum(0).argmax() for index in (5, 25)] == [150, 190]


@pytest.mark.parametrize(("u", "v", "cause"), [(0.5, 0.4, "0 to 1"), (80, 60, "another size")])
def test_gaze_in_other_units_is_refused(tmp_path, u, v, cause):
    bag = record(tmp_path / "bag", [Gaze(100 + n / 10, u, v) for n in range(50)])
    with pytest.raises(InputError, match=cause):
        read_truth(bag, (8, 6))


def test_a_bag_without_gaze_says_what_it_lacks(tmp_path):
    with pytest.raises(InputError, match="/driver/gaze"):
        read_truth(record(tmp_path / "bag", []), (8, 6))


def test_reading_truth_needs_no_torch():
    check = "import sys, driver_gaze_ros.drives.truth; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("frame_id", ["", "eye", "eyes", "camera_link", "driver_camera"])
def test_gaze_is_read_whatever_the_length_of_its_frames_name(frame_id):
    types, name = typestore().types, "geometry_msgs/msg/PointStamped"
    header = types["std_msgs/msg/Header"](
        types["builtin_interfaces/msg/Time"](7, 5 * 10**8), frame_id
    )
    message = types[name](header, types["geometry_msgs/msg/Point"](1.5, 2.5, 1.0))
    stored = Message(Topic("/gaze", name), 0, bytes(typestore().serialize_cdr(message, name)))
    assert _unpack_gaze(stored) == Gaze(7.5, 1.5, 2.5, 1)
    assert _unpack_gaze(stored._replace(data=stored.data[:-1])) is None
