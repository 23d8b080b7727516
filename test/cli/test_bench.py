import json

import pytest

from driver_gaze_ros.bench import commands, inputs, live, models
from driver_gaze_ros.cli.bench import Part, bench
from driver_gaze_ros.streets.load import load_map


def test_each_backend_is_timed_beside_eager(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "_ROUND_S", 0.01)
    bench([Part.MODELS], tmp_path / "bench.json", ["glance"], "cpu")
    eager, onnx = json.loads((tmp_path / "bench.json").read_text())["models"]
    assert [(row["model"], row["backend"], row["precision"]) for row in (eager, onnx)] == [
        ("glance", "eager", "fp32"),
        ("glance", "onnx", "fp32"),
    ]
    assert onnx["times_eager"] == pytest.approx(eager["ms"] / onnx["ms"])
    assert eager["off_eager"] == 0 < onnx["off_eager"] < 1e-4


def test_the_commands_are_given_inputs_that_they_take(tmp_path):
    given = inputs.Inputs(tmp_path, 1, (160, 120), video_s=1, track_s=10)
    rows = [*commands._maps(given), *commands._footage(given)]
    assert [row["task"] for row in rows] == [
        *("map build", "match", "a patch", "convert video", "predict")
    ]
    assert rows[0]["input"] == f"{len(load_map(given.osm).roads)} roads"
    assert len((tmp_path / "out/attention.csv").read_text().splitlines()) == 1 + inputs.RATE_HZ


def test_the_live_graph_is_heard(monkeypatch):
    monkeypatch.setattr(live, "CASES", [live.Case(320, 240, compressed=True)])
    [row] = live.measure(seed=1, seconds=2)
    assert row["camera"] == "320×240 JPEG"
    assert 0 < row["answered"] <= 1
