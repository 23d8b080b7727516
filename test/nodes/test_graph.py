"""The description of the graph, without starting it."""

import json
from dataclasses import fields

import pytest
import yaml

from driver_gaze_ros.bringup.graph import describe
from driver_gaze_ros.bringup.params_file import read_params_file
from driver_gaze_ros.core.errors import DriverGazeError
from driver_gaze_ros.core.files import share_dir
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.bag_writer import write_bag
from driver_gaze_ros.messages import names
from driver_gaze_ros.nodes.environment import tuning
from driver_gaze_ros.nodes.settings import NODE_SETTINGS


def parameters(processes, name):
    words = next(process.ros_arguments for process in processes if process.name == name)
    rules = [
        rule.split(":=", 1)
        for flag, rule in zip(words[::2], words[1::2], strict=True)
        if flag == "-p"
    ]
    return {key: json.loads(value) for key, value in rules}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"modle": "glance"}, "Did you mean 'model'"),
        ({"model": "nowhere.safetensors"}, "neither a model's name nor a checkpoint"),
        ({"map": "nowhere.osm"}, "no map at nowhere.osm. Get one with `driver-gaze map fetch`"),
        ({"bag": "nowhere"}, "no bag at nowhere"),
        ({"loop": "true"}, "Name the bag"),
        ({"use_sim_time": "maybe"}, "takes true or false"),
        ({"image_topic": "my camera"}, "not a ROS name"),
        ({"params_file": "nowhere.yaml"}, "cannot be read"),
        ({"bag": "any", "rate": "fast"}, "'rate' must be of type float"),
        ({"bag": "any", "rate": "0"}, "'rate' must be from"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(DriverGazeError, match=message):
        describe(arguments)


def test_the_monitor_starts_only_where_there_is_gaze(town, tmp_path):
    def started(**arguments):
        return {process.name: process for process in describe(arguments)}

    assert "monitor_node" not in started(params_file=str(share_dir() / "config" / "params.yaml"))
    assert "driver/gaze:=/eyes" in started(gaze_topic="/eyes")["monitor_node"].ros_arguments
    assert "monitor_node" in parameters(describe({"bag": str(town.bag)}), "player_node")["wait_for"]
    assert "monitor_node" in started(bag=str(town.bag))
    write_bag(Bag(town.bag).drive(["fix"]), tmp_path / "blind")
    assert "monitor_node" not in started(bag=str(tmp_path / "blind"))


def test_rviz_is_looked_for_first(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(DriverGazeError, match="needs rviz2"):
        describe({"rviz": "true"})


def test_arguments_beat_a_nodes_section_which_beats_a_wildcard(tmp_path):
    (tmp_path / "p.yaml").write_text("""
car:
  gaze_node: {ros__parameters: {fov_deg: 70, device: cuda}}
/**: {ros__parameters: {fov_deg: 60.0, threads: 2, use_sim_time: true, wheel_base: 2.7}}
lidar_node: {ros__parameters: {threads: many}}
""")
    processes = describe({"params_file": str(tmp_path / "p.yaml"), "device": "cpu"})
    expected = {"fov_deg": 70, "threads": 2, "device": "cpu", "use_sim_time": True}
    assert parameters(processes, "gaze_node") == expected
    assert parameters(processes, "attention_node") == {"use_sim_time": True}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gaze_node: {ros__parameters: {fov: 70.0}}", "Did you mean 'fov_deg'"),
        ("/**: {ros__parameters: {fov_degs: 70.0}}", "Did you mean 'fov_deg'"),
        ("gaze_nod: {ros__parameters: {fov_deg: 70.0}}", "Did you mean 'gaze_node'"),
        ("gaze_node: {ros__parameters: {fov_deg: 700.0}}", "from 10 to 170"),
        ("gaze_node: {ros__parameters: fov_deg=70}", "as 'name: value'"),
        ("gaze_node: {fov_deg: 70.0}", "ros__parameters"),
    ],
)
def test_a_mistake_in_a_params_file_is_named(tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(DriverGazeError, match=message):
        describe({"params_file": str(tmp_path / "p.yaml")})


def test_the_sample_params_file_holds_the_defaults():
    values = read_params_file(share_dir() / "config" / "params.yaml")
    assert values["gaze_node"]
    assert all(kind(**values[node]) == kind() for node, kind in NODE_SETTINGS.items())


def test_a_users_own_dds_profile_is_left_alone(monkeypatch):
    monkeypatch.delenv("FASTDDS_DEFAULT_PROFILES_FILE", raising=False)
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "mine.xml")
    assert not [name for name in tuning() if "PROFILES" in name]


def test_the_rviz_layout_shows_our_topics_in_the_one_frame_that_needs_no_tf():
    layout = yaml.safe_load((share_dir() / "config" / "driver_gaze.rviz").read_text())
    manager = layout["Visualization Manager"]
    shown = {display["Topic"]["Value"] for display in manager["Displays"] if display["Enabled"]}
    assert manager["Global Options"]["Fixed Frame"] == names.VEHICLE_FRAME
    assert shown == {
        *(names.OVERLAY, names.PATCH, names.ROADS),
        *(names.ROAD_AHEAD, names.JUNCTIONS, names.ATTENTION_RAYS, names.MAP_ALARM_MARKERS),
    }


def test_the_manual_lists_every_topic_and_parameter():
    manual = (share_dir() / "docs" / "interfaces.md").read_text()
    topics = [
        v for v in vars(names).values() if isinstance(v, str) and v.startswith("driver_gaze/")
    ]
    assert [topic for topic in topics if f"`/{topic}`" not in manual] == []
    for field in (field for kind in NODE_SETTINGS.values() for field in fields(kind)):
        assert f"| `{field.name}` | `{json.dumps(field.default)}` |" in manual
