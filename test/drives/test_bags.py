import shutil

import numpy as np
import pytest

from driver_gaze_ros.cli.main import _how_to_choose
from driver_gaze_ros.core.context import Fix
from driver_gaze_ros.core.errors import InputError, OutputError
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.bag_writer import write_bag
from driver_gaze_ros.drives.drive import Drive
from driver_gaze_ros.drives.synthetic.drive import check_synthetic_output
from driver_gaze_ros.messages.topics import find_topics

IMAGE, JPEG = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
POINT = "geometry_msgs/msg/PointStamped"


def readings(bag, kind):
    return [reading for _, reading in bag.drive().events if isinstance(reading, kind)]


def test_a_drive_comes_back_from_its_bag(town):
    bag = Bag(town.bag)
    frames, fixes = readings(bag, Frame), readings(bag, Fix)
    assert [frame.stamp_s for frame in frames] == pytest.approx(town.drive.stamps_s, abs=1e-6)
    assert np.abs(frames[7].rgb().astype(int) - town.drive.render(7)).mean() < 3
    assert [(f.lat, f.lon) for f in fixes] == [(f.lat, f.lon) for f in town.drive.fixes()]


def test_a_bag_of_a_later_format_is_refused(town, tmp_path):
    metadata = shutil.copytree(town.bag, tmp_path / "bag") / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("format_version: '1'", "format_version: '2'"))
    with pytest.raises(InputError, match="later release"):
        Bag(tmp_path / "bag")


def test_topics_that_only_share_a_type_are_passed_over():
    topics = {
        "/front/image": IMAGE,
        "/front/image/compressed": JPEG,
        "/front/camera_info": "sensor_msgs/msg/CameraInfo",
        "/driver_gaze/overlay": IMAGE,
        "/gnss/fix": "sensor_msgs/msg/NavSatFix",
        "/gnss/velocity": "geometry_msgs/msg/TwistWithCovarianceStamped",
        "/cmd_vel": "geometry_msgs/msg/TwistStamped",
        "/clicked_point": "geometry_msgs/msg/PointStamped",
    }
    assert find_topics(topics, {}) == {
        "image": "/front/image",
        "camera_info": "/front/camera_info",
        "fix": "/gnss/fix",
        "velocity": "/gnss/velocity",
    }


def test_several_gaze_topics_stop_only_those_who_read_gaze():
    topics = {"/left/gaze": POINT, "/right/gaze": POINT, "/image": IMAGE}
    assert find_topics(topics, {"image": ""}) == {"image": "/image"}
    assert find_topics(topics, {"gaze": "left/gaze"})["gaze"] == "/left/gaze"
    with pytest.raises(InputError, match="several gaze topics: /left/gaze, /right/gaze"):
        find_topics(topics, {"gaze": ""})


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("predict", "--image-topic"),
        ("train", "data.topics.image="),
        ("convert", "ros2 bag convert"),
    ],
)
def test_each_command_names_its_own_way_to_choose_a_topic(command, advice):
    assert advice in _how_to_choose("image", command)


@pytest.mark.parametrize(("name", "count"), [("fix_ros1.bag", 12), ("fix_no_metadata.db3", 11)])
def test_fixes_are_read_from_bags_that_ros_wrote(data, name, count):
    assert len(readings(Bag(data / "bags" / name), Fix)) == count


@pytest.mark.parametrize(
    ("name", "end"), [("images_ros1.bag", ""), ("compressed_ros1.bag", "/compressed")]
)
def test_several_cameras_are_named_and_one_can_be_chosen(data, name, end):
    topic = f"/spot/camera/hand_color/image{end}"
    with pytest.raises(InputError, match=f"several image topics: .*{topic}"):
        Bag(data / "bags" / name)
    bag = Bag(data / "bags" / name, {"image": topic})
    assert len(readings(bag, Frame)) == bag.counts["image"] > 0


def test_force_replaces_only_a_bag_from_the_same_converter(tmp_path):
    def write(folder, source, count):
        events = ((float(n), Fix(float(n), 48.0, 8.0)) for n in range(1, count + 1))
        write_bag(Drive(events, notes={"source": source}), tmp_path / folder, force=True)

    write("old_name", "dreyeve", 1)
    (tmp_path / "old_name").rename(tmp_path / "bag")
    (tmp_path / "bag" / "notes.txt").touch()
    write("bag", "dreyeve", 2)
    assert {f.name for f in (tmp_path / "bag").iterdir()} == {
        "bag.mcap",
        "metadata.yaml",
        "notes.txt",
    }
    with pytest.raises(OutputError, match="in the way"):
        write("bag", "synthetic", 3)
    (tmp_path / "bag" / "metadata.yaml").unlink()  # now it could be anyone's recording
    with pytest.raises(OutputError, match="in the way"):
        write("bag", "dreyeve", 3)
    assert Bag(tmp_path / "bag").counts == {"fix": 2}


def test_a_users_map_is_not_replaced_by_a_synthetic_one(tmp_path, town):
    shutil.copy(town.map, tmp_path / "01.osm")
    check_synthetic_output(tmp_path / "01", force=True)
    (tmp_path / "01.osm").write_text('<osm version="0.6" generator="JOSM"/>')
    with pytest.raises(OutputError, match="in the way"):
        check_synthetic_output(tmp_path / "01", force=True)


def test_one_file_of_a_bag_keeps_the_bags_notes(town):
    assert Bag(next(town.bag.glob("*.mcap"))).notes == Bag(town.bag).notes != {}
