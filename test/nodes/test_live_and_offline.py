"""One faulty bag, played through the live graph and through the offline commands."""

import csv
import html
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from live import launched
from sensor_msgs.msg import Image
from visualization_msgs.msg import Marker, MarkerArray

from driver_gaze_ros import Predictor
from driver_gaze_ros.cli.predict import predict
from driver_gaze_ros.cli.report import report
from driver_gaze_ros.core.context import Fix
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.core.gaze import Gaze, GazeCode
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.bag_writer import write_bag
from driver_gaze_ros.drives.drive import Drive
from driver_gaze_ros.drives.playback import Playback
from driver_gaze_ros.messages.conversions import image_array
from driver_gaze_ros.messages.sensors import stamp_of
from driver_gaze_ros.monitor.monitor import Monitor

DENSITY, ALARMS = "/driver_gaze/density", "/driver_gaze/alarm_markers"
START_S, FRAMES = 1e9, 120
LATE = range(5, 85, 10)
BLACK, FROZEN, CABIN = range(50, 68), range(70, 95), range(10, 45)
FAULTS = {"blank", "frozen", "stuck_fix_stamps", "stale_gps"}


def faulty_events(drive):
    """At 10 Hz. The fixes' stamps stick after two seconds."""
    for index in range(FRAMES):
        time_s = START_S + index / 10
        if index % 2 == 0:
            yield time_s, Fix(min(time_s, START_S + 2), 45 + index * 1e-5, 7.0)
        code = GazeCode.CABIN if index in CABIN else GazeCode.SCENE
        yield time_s, Gaze(time_s, 160.0, 92.0, code)
        pixels = drive.render(FROZEN[0] if index in FROZEN else index % 80)[::2, ::2]
        frame = Frame(time_s, pixels * (index not in BLACK))
        yield time_s + 0.02, replace(frame, stamp_s=time_s - 0.15) if index in LATE else frame


def tenth(stamp_s):
    return round((stamp_s - START_S) * 10, 1)


@pytest.fixture(scope="module")
def bag(town, tmp_path_factory):
    path = tmp_path_factory.mktemp("faulty") / "bag"
    write_bag(Drive(faulty_events(town.drive)), path)
    return path


@pytest.fixture(scope="module")
def offline(bag):
    playback = Playback(Bag(bag).drive(), Predictor(), monitor=Monitor())
    frames = {tenth(frame.prediction.stamp_s): frame for frame in playback}
    faults = [fault for fault in playback.fault_counts if fault.name != "out_of_order"]
    return SimpleNamespace(frames=frames, faults=faults)


@pytest.fixture(scope="module")
def live(bag):
    with launched(bag=bag) as graph:
        graph.listen({DENSITY: Image, ALARMS: MarkerArray})
        assert graph.until_it_ends() == 0
    return graph


def test_the_same_frames_are_predicted_alike(live, offline):
    assert list(offline.frames) == [index for index in range(FRAMES) if index not in LATE]
    densities = {
        tenth(stamp_of(message)): image_array(message) for message in live.received[DENSITY]
    }
    assert live.value("/gaze_node", "image_out_of_order") == str(len(LATE))
    assert set(densities) <= set(offline.frames)
    assert len(densities) > FRAMES / 2  # a busy machine skips some
    correlations = [
        np.corrcoef(density.ravel(), offline.frames[index].prediction.density.ravel())[0, 1]
        for index, density in densities.items()
    ]
    assert np.mean(correlations) > 0.98


def test_the_same_alarms_are_raised(live, offline):
    alarms = {
        tenth(stamp_of(message.markers[0])): {
            m.ns for m in message.markers if m.action == Marker.ADD
        }
        for message in live.received[ALARMS]
    }
    expected = {i: {alarm.kind for alarm in offline.frames[i].monitor.alarms} for i in alarms}
    assert {"looking away"} in expected.values()
    # Gaze and frames travel apart, so an alarm may start or end a frame later.
    assert sum(alarms[index] != expected[index] for index in alarms) <= 2


def test_the_same_warnings_are_raised(live, offline):
    assert {fault.name for fault in offline.faults} == FAULTS
    messages = {
        status.message for array in live.received["/diagnostics"] for status in array.status
    }
    for fault in offline.faults:
        assert any(fault.message in message for message in messages), fault


def test_the_warnings_reach_the_table_the_summary_and_the_report(bag, offline, tmp_path, capsys):
    predict(bag, tmp_path / "out")
    summary = capsys.readouterr().err
    report(bag, tmp_path / "report.html")
    page = html.unescape((tmp_path / "report.html").read_text())
    for fault in offline.faults:
        assert fault.message in summary
        assert fault.message in page
    with (tmp_path / "out/attention.csv").open() as file:
        status = {int(row["frame"]): row["status"] for row in csv.DictReader(file)}
    assert list(status) == list(offline.frames)
    expected = {0: "ok", 60: "blank", 90: "frozen", 110: "stuck_fix_stamps"}
    assert {index: status[index] for index in expected} == expected
