import shutil
import sys

import numpy as np
import pytest
from live import DRIVER_GAZE_LAUNCH, is_running, launched
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image

from driver_gaze_ros.core.files import share_dir
from driver_gaze_ros.messages.sensors import stamp_of
from driver_gaze_ros.nodes.settings import NODE_SETTINGS

SALIENCY = "/driver_gaze/saliency"


def ros2_launch(name):
    pytest.importorskip("launch_ros")
    if not shutil.which("ros2"):
        pytest.skip("needs the ros2 command")
    return "ros2", "launch", share_dir() / "launch" / f"{name}.launch.py"


@pytest.fixture(params=["driver-gaze", "ros2"])
def launcher(request):
    return ros2_launch if request.param == "ros2" else lambda name: DRIVER_GAZE_LAUNCH


def test_a_replay_loops_at_a_rate_with_a_clock(launcher, town):
    arguments = {"bag": town.bag, "map": town.map, "loop": True, "rate": 3, "use_sim_time": True}
    with launched(launcher("replay"), **arguments) as graph:
        graph.listen({SALIENCY: Image, "/clock": Clock})
        graph.until(lambda: np.any(np.diff([stamp_of(m) for m in graph.heard[SALIENCY]]) < -4))
        children = graph.children()
    assert set(children) == set(NODE_SETTINGS)
    assert not any(map(is_running, children.values()))
    seconds = {message.clock.sec - int(town.drive.stamps_s[0]) for message in graph.heard["/clock"]}
    assert seconds >= set(range(2, 7))
    assert seconds <= set(range(9))


def test_a_damaged_map_stops_the_graph_with_one_message(launcher, tmp_path):
    (tmp_path / "cut.osm").write_text('<osm version="0.6"><node id="1" lat=')
    with launched(launcher("gaze"), map=tmp_path / "cut.osm") as graph:
        graph.until_it_ends()
        assert graph.log.count("[FATAL]") == 1
        assert "cut.osm" in graph.log


def test_a_missing_model_is_named_before_anything_starts(launcher):
    with launched(launcher("gaze"), model="glanse") as graph:
        assert graph.until_it_ends() == 1
        assert graph.log.count("Did you mean 'glance'?") == 1
        assert "process started" not in graph.log


def test_nodes_do_not_outlive_a_launcher_that_is_killed():
    with launched() as graph:
        graph.until(lambda: graph.status("/map_node"))
        children = graph.children()
        graph.process.kill()
        graph.process.wait()
        graph.until(lambda: not any(map(is_running, children.values())), check_alive=False)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs PYTHONSAFEPATH")
def test_the_working_directory_is_not_imported_from(tmp_path, monkeypatch):
    (tmp_path / "driver_gaze_ros").mkdir()
    (tmp_path / "rclpy.py").write_text("raise SystemExit(78)")
    monkeypatch.chdir(tmp_path)
    with launched() as graph:
        assert graph.until(lambda: graph.status("/map_node")).hardware_id == "driver_gaze"
