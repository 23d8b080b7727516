"""Users' own ONNX files: each works, or is told what was expected."""

import csv

import cv2
import numpy as np
import onnx
import pytest
from onnx_files import RED, save_onnx
from typer.testing import CliRunner

from driver_gaze_ros import Predictor
from driver_gaze_ros.bench import models as bench_models
from driver_gaze_ros.cli.main import app
from driver_gaze_ros.core.errors import ModelError, SettingError
from driver_gaze_ros.inference.backends.backend import BackendError
from driver_gaze_ros.networks.catalog import find_model

# Sharp edges, or the camera checks would take it for a covered lens.
BGR = np.random.default_rng(0).integers(40, 256, (3, 4, 3), np.uint8).repeat(12, 0).repeat(16, 1)
BLUE, GREEN, REDNESS = BGR.transpose(2, 0, 1) / 255
FIRST_CHANNEL = "gaze = Gather <axis = {}> (image, zero)"
LESS_HALF = f"{RED} gaze = Sub(red, half)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mine.onnx"


def assert_density(prediction, expected, tolerance=1e-5):
    np.testing.assert_allclose(prediction.density, expected / expected.sum(), tolerance, 1e-9)
    assert prediction.density.dtype == np.float32


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"takes": "float[batch, 3, 36, 64] image"},
        {"takes": "float[n, c, h, w] image", "width": 64, "height": 36},
        {"takes": "float[1, 36, 64, 3] image", "body": FIRST_CHANNEL.format(3)},
        {
            "takes": "float[3, 36, 64] image",
            "body": FIRST_CHANNEL.format(0),
            "gives": "float[?, ?] gaze",
        },
        {"takes": "uint8[1, 3, 36, 64] image", "gives": "uint8[1, ?, ?] gaze"},
        {"takes": "double[1, 3, 36, 64] image", "gives": "double[1, ?, ?] gaze"},
        {"takes": "float16[1, 3, 36, 64] image", "gives": "float16[1, ?, ?] gaze"},
        {
            "body": "axes = Constant <value = int64[1] {0}> () "
            + RED
            + " gaze = Unsqueeze(red, axes)",
            "gives": "float[1, 1, ?, ?] gaze",
        },
        {"body": f"{RED} gaze = Log(red)", "activation": "Softmax"},
        {
            "body": f"{RED} other = Neg(red)",
            "gives": "float[1, ?, ?] other, float[1, ?, ?] red",
            "output": "red",
        },
        {"stride": 32, "names": "{0: 'gaze'}", "imgsz": [36, 64], "author": "an exporter"},
    ],
)
def test_usual_exports_give_their_map(path, model):
    prediction = Predictor(save_onnx(path, **model)).predict(BGR)
    assert_density(prediction, REDNESS, 1e-3)
    assert prediction.status == "ok"


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"channels": "BGR"}, BLUE),
        ({"mean": [0.1, 0.2, 0.3], "std": "0.5 1 2", "activation": "softmax"}, np.exp(2 * REDNESS)),
        ({"mean": np.array([1.0, 0, 0]), "pixel_max": 255, "channels": "bgr"}, 255 * BLUE - 1),
        ({"mean": 0.5, "activation": "sigmoid"}, 1 / (1 + np.exp(0.5 - REDNESS))),
        ({"mean": 0.5, "activation": "relu"}, (REDNESS - 0.5).clip(0)),
    ],
)
def test_metadata_changes_the_normalisation_and_the_activation(path, metadata, expected):
    assert_density(Predictor(save_onnx(path, **metadata)).predict(BGR), expected, 1e-4)


@pytest.mark.parametrize(
    ("shape", "time_axis", "channel_axis", "metadata"),
    [
        ("1, 3, 4, 36, 64", 2, 1, {}),
        ("1, 4, 3, 36, 64", 1, 1, {}),
        ("1, time, 36, 64, 3", 1, 3, {"clip_length": 4}),
        ("1, 3, 3, 36, 64", 1, 1, {"layout": "NTCHW"}),
    ],
)
def test_a_clip_comes_oldest_first_at_its_own_rate(path, shape, time_axis, channel_axis, metadata):
    body = f"""second = Gather <axis = {time_axis}> (image, one)
        gaze = Gather <axis = {channel_axis}> (second, one)"""
    predictor = Predictor(
        save_onnx(path, body, f"float[{shape}] image", clip_rate_hz=5, **metadata)
    )
    for index in range(10):
        prediction = predictor.predict(np.roll(BGR, index, 1), 100 + index / 10)
    assert_density(prediction, np.roll(GREEN, 9 - 2 * (predictor.inputs.clip_length - 2), 1))


def test_a_dynamic_size_has_a_default_and_a_large_map_is_averaged_down(path):
    dynamic = {"takes": "float[1, 3, h, w] image"}
    assert Predictor(save_onnx(path, **dynamic)).predict(BGR).density.shape == (224, 384)
    large = Predictor(save_onnx(path, **dynamic, width=768, height=432))
    expected = cv2.resize(cv2.resize(REDNESS, (768, 432)), (384, 216))
    assert_density(large.predict(BGR), expected, 0.03)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"takes": "float[1, 3, 36, 64] image, float[1] speed"}, r"2 inputs \(image, speed\)"),
        (
            {"takes": "float[1, 1, 36, 64] image"},
            r"takes \(1, 1, 36, 64\). Expected .*\(1, 3, H, W\)",
        ),
        ({"takes": "float[8, 3, 36, 64] image"}, r"takes \(8, 3, 36, 64\)"),
        ({"takes": "int64[1, 3, 36, 64] image", "gives": "int64[1, ?, ?] gaze"}, "int64.*float32"),
        ({"takes": "float[1, 3, 30000, 30000] image"}, "too many pixels"),
        ({"gives": "float[1, ?, ?] gaze, float[1, ?, ?] red"}, r"2 outputs \(gaze, red\)"),
        ({"body": "gaze = Relu(image)", "gives": "float[1, 3, ?, ?] gaze"}, "not one map"),
        ({"body": "gaze = Flatten(image)", "gives": "float[1, ?] gaze"}, r"\(1, 6912\), not one"),
        ({"body": LESS_HALF}, "non-negative map. For logits .* `activation`"),
        ({"body": f"{RED} below = Neg(red) gaze = Sqrt(below)"}, "NaN"),
        ({"body": f"{RED} gaze = Sub(red, red)"}, "only zeros"),
        ({"body": f"{RED} gaze = Unheard(red)"}, "cannot load .*Unheard"),
        (
            {"body": f"{RED} gaze = MatMul(red, red)", "takes": "float[1, 3, h, w] image"},
            r"fails on an input of \(1, 3, 224, 384\) .* `width` and `height`",
        ),
        ({"means": 0.5}, "Did you mean `mean`"),
        ({"mean": "imagenet"}, "Expected one number or three"),
        ({"mean": "123.7, 116.3, 103.5"}, "up to `pixel_max`"),
        ({"std": "0,229 0,224 0,225"}, "one number or three above 0"),
        ({"width": 128}, "suits its input"),
        ({"clip_length": 16}, "suits its input"),
        ({"layout": "NHWC"}, "which is not NHWC"),
        ({"activation": "tanh"}, "one of none, softmax, sigmoid, relu"),
    ],
)
def test_a_file_that_does_not_fit_is_told_what_was_expected(path, model, message):
    with pytest.raises(ModelError, match=message):
        find_model(str(save_onnx(path, **model)))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("1, 3, 16, 36, 64", "a clip of 16 frames. Set `clip_rate_hz`"),
        ("1, 3, t, 36, 64", "Set `clip_length`"),
        ("1, 3, 3, 36, 64", "NCTHW or NTCHW. Set `layout`"),
    ],
)
def test_nothing_about_a_clip_is_guessed(path, shape, message):
    with pytest.raises(ModelError, match=message):
        Predictor(save_onnx(path, takes=f"float[{shape}] image", gives="float[1, ?, ?, ?] gaze"))


def test_external_data_is_read_from_beside_the_file(path):
    model = onnx.load(save_onnx(path, f"{RED} gaze = Mul(red, weights)"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(GREEN), "weights"))
    onnx.save(model, path, save_as_external_data=True, location="mine.onnx.data")
    assert_density(Predictor(path).predict(BGR), REDNESS * GREEN)
    path.with_name("mine.onnx.data").unlink()
    with pytest.raises(ModelError, match="external data file beside it"):
        Predictor(path)


def test_a_damaged_or_misnamed_file_is_told_apart(path):
    with pytest.raises(ModelError, match=r"ends in \.onnx"):
        Predictor(save_onnx(path).rename(path.with_suffix(".bin")))
    path.write_bytes(save_onnx(path).read_bytes()[:100])
    with pytest.raises(ModelError, match="Copy or export it again"):
        Predictor(path)


@pytest.mark.parametrize("choice", [{"backend": "eager"}, {"device": "cuda"}])
def test_other_backends_are_refused(path, choice):
    with pytest.raises(SettingError, match="runs on the onnx backend and the CPU"):
        Predictor(save_onnx(path), **choice)


def test_frames_on_which_the_model_gives_no_map(path):
    without_red = BGR * np.uint8([1, 1, 0])
    flat = Predictor(save_onnx(path)).predict(without_red)
    assert_density(flat, np.ones((36, 64)))
    assert flat.status == "flat_map"

    predictor = Predictor(save_onnx(path, f"{RED} peak = ReduceMax(red) gaze = Div(red, peak)"))
    with pytest.raises(BackendError, match="NaN"):
        predictor.predict(without_red)
    black = predictor.predict(0 * BGR)  # is never shown to the model
    assert black.status != "ok"
    assert black.density.sum() == pytest.approx(1)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_the_commands_take_it(path, town, tmp_path, monkeypatch):
    save_onnx(path, credit="A. Researcher")
    assert "onnx in fp32 on cpu" in run("prepare", "--model", path)

    (frames := tmp_path / "frames").mkdir()
    cv2.imwrite(str(frames / "a.png"), BGR)
    run("predict", frames / "a.png", "--model", path, "-o", tmp_path / "out")
    [row] = csv.DictReader((tmp_path / "out" / "attention.csv").read_text().splitlines())
    point = Predictor(path).predict(BGR).points[0]
    assert [float(row["u"]), float(row["v"])] == pytest.approx(point[:2], abs=0.1)

    run("label", frames, "--model", path, "-o", tmp_path / "labelled")
    labels = cv2.imread(str(tmp_path / "labelled" / "maps" / "a.png"), cv2.IMREAD_UNCHANGED)
    assert labels / 65535 == pytest.approx(REDNESS / REDNESS.max(), abs=1e-4)

    run("evaluate", tmp_path / "labelled", "--model", path, "--csv", tmp_path / "scores.csv")
    scores, *_baselines = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert float(scores["cc"]) > 0.95  # against its own labels

    run("report", town.bag, "--model", path, "--every", 10, "-o", tmp_path / "report.html")
    assert "A. Researcher" in (tmp_path / "report.html").read_text()

    monkeypatch.setattr(bench_models, "_ROUND_S", 0.01)
    [timing] = bench_models.measure([str(path)])
    assert (timing["backend"], timing["times_eager"]) == ("onnx", None)
