import shutil
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from driver_gaze_ros.core.errors import DriverGazeError
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.playback import views
from driver_gaze_ros.inference.backends import (
    build,
    choice,
    engine_cache,
    gpu,
    load_backend,
    tensor_rt,
)
from driver_gaze_ros.inference.backends.backend import Backend, BackendError
from driver_gaze_ros.inference.backends.engine_cache import EngineCache
from driver_gaze_ros.inference.backends.export import HalfExportWrapper
from driver_gaze_ros.inference.backends.gpu_storage import GpuFrameStorage
from driver_gaze_ros.inference.backends.self_check import TOLERANCE, difference
from driver_gaze_ros.inference.preprocessor import Preprocessor
from driver_gaze_ros.networks.catalog import find_model
from driver_gaze_ros.networks.header import read_header
from driver_gaze_ros.streets.load import load_map

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NEEDS_TENSORRT = pytest.mark.skipif(not choice.has_tensorrt(), reason="needs torch-tensorrt")


@pytest.fixture
def glance():
    return find_model("glance")


def last_sample(town, checkpoint, backend=None):
    feed = Preprocessor(read_header(checkpoint).inputs, backend=backend)
    *_, (_, view) = views(Bag(town.bag).drive(), feed, load_map(town.map))
    return feed.sample(view)


@pytest.fixture(scope="module")
def sample(town):
    return last_sample(town, find_model("glance"))


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("onnx", "cpu"),
        pytest.param("cuda", "cuda", marks=NEEDS_GPU),
        pytest.param("tensorrt", "cuda", marks=NEEDS_TENSORRT),
    ],
)
def test_each_backend_gives_eagers_density(town, glance, sample, name, device):
    backend = load_backend(glance, name, device)
    answer = backend(last_sample(town, glance, backend))["density"]
    expected = load_backend(glance, "eager", "cpu")(sample)["density"]
    assert difference(answer, expected) < (5e-5 if device == "cpu" else 0.03)


def test_serving_on_a_cpu_never_imports_torch():
    script = (
        "import sys; from driver_gaze_ros.nodes import gaze_node, serving;"
        "backend = serving.load_backend(serving.find_model('glance'), device='cpu');"
        "print(backend.name, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "onnx False\n"


@pytest.mark.parametrize(
    ("backend", "device", "message"),
    [
        ("onyx", "cpu", "Did you mean 'onnx'"),
        ("auto", "gpu", "Use auto"),
        ("auto", "cuda:99", "no GPU"),
        ("onnx", "cuda", "runs on cpu, not cuda"),
        ("tensorrt", "cpu", "runs on cuda, not cpu"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(glance, backend, device, message):
    with pytest.raises(DriverGazeError, match=message):
        load_backend(glance, backend, device)


def move_the_expected_peak(folder):
    expected = dict(np.load(folder / "expected.npz"))
    np.savez(folder / "expected.npz", **expected | {"density": np.roll(expected["density"], 1)})


def cut_the_model_short(folder):
    (folder / "model.onnx").write_bytes((folder / "model.onnx").read_bytes()[:1000])


@pytest.mark.parametrize(
    ("damage", "reason"),
    [(move_the_expected_peak, "off eager's"), (cut_the_model_short, "PROTOBUF")],
)
def test_a_wrong_artefact_never_serves(glance, tmp_path, monkeypatch, damage, reason):
    load_backend(glance, "onnx")
    sound = EngineCache(glance, "onnx", "cpu").folder
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    damage(shutil.copytree(sound, EngineCache(glance, "onnx", "cpu").folder))
    with pytest.raises(BackendError, match=f"self-check.*{reason}.*prepare --force"):
        load_backend(glance, "onnx")
    chosen = load_backend(glance, "auto", "cpu")
    assert chosen.name == "eager"
    assert reason in chosen.passed_over[0]


def test_an_answer_that_is_no_density_is_never_given():
    overflowing = Backend("cuda", "cpu", 1, lambda _: {"log_density": np.full((1, 2, 2), np.nan)})
    with pytest.raises(BackendError, match="no density in fp16"):
        overflowing({})


def test_the_cache_tells_apart_all_that_an_engine_depends_on(glance, tmp_path, monkeypatch):
    def folder(checkpoint=glance, name="tensorrt", on="Orin", trt="10.3", torch_version="2.8"):
        monkeypatch.setattr(gpu, "describe", lambda _: (on,))
        monkeypatch.setitem(sys.modules, "tensorrt", SimpleNamespace(__version__=trt))
        monkeypatch.setattr(tensor_rt, "version", lambda _: "2.8.0")
        monkeypatch.setattr(engine_cache, "version", lambda _: torch_version)
        return EngineCache(checkpoint, name, "cuda").folder

    assert folder(tmp_path / shutil.copy(glance, tmp_path / "moved")) == folder()
    (other := tmp_path / "other").write_bytes(glance.read_bytes()[:-1] + b"!")
    changes = {"checkpoint": other, "name": "onnx", "on": "H100", "trt": "11", "torch_version": "3"}
    assert len({folder(), *(folder(**{key: value}) for key, value in changes.items())}) == 6


def test_a_build_that_fails_leaves_only_its_log(glance, tmp_path, monkeypatch):
    def crash(command, **_):
        (tmp_path / command[-1]).mkdir()
        return SimpleNamespace(returncode=-11, stderr="out of memory")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(engine_cache.subprocess, "run", crash)
    with pytest.raises(BackendError, match="could not compile"):
        load_backend(glance, "onnx")
    [log] = (p for p in (tmp_path / "driver_gaze_ros/backends").iterdir() if p.suffix != ".lock")
    assert log.read_text() == "out of memory"


@pytest.mark.parametrize(
    ("built", "wrong", "expected"),
    [
        (False, (), "cuda"),
        (True, (), "tensorrt"),
        (True, ("tensorrt",), "cuda"),
        (True, ("tensorrt", "cuda"), "eager"),
    ],
)
def test_auto_on_a_gpu_takes_the_fastest_that_is_built_and_right(
    glance, monkeypatch, built, wrong, expected
):
    def load(checkpoint, name, device, *_):
        if name in wrong:
            raise BackendError(name)
        return Backend(name, device, 1, None)

    monkeypatch.setattr(choice, "gpu_count", lambda: 1)
    monkeypatch.setattr(choice, "has_tensorrt", lambda: True)
    monkeypatch.setattr(EngineCache, "is_built", built)
    monkeypatch.setattr(choice, "_load", load)
    chosen = load_backend(glance)
    assert (chosen.name, chosen.device, chosen.passed_over) == (expected, "cuda", list(wrong))


@pytest.mark.filterwarnings("ignore:No complete tensor")  # of weights that an engine would absorb
def test_the_tensorrt_path_with_a_stand_in_compiler(glance, sample, tmp_path, monkeypatch):
    """All of it but TensorRT itself, on the CPU: the fp16 graph is saved, loaded and checked."""
    calls = []
    stand_in = SimpleNamespace(
        dynamo=SimpleNamespace(compile=lambda program, **given: calls.append(given) or program),
        save=lambda program, path, **_: torch.export.save(program, path),
        load=torch.export.load,
        runtime=SimpleNamespace(set_cudagraphs_mode=lambda _: None),
    )
    monkeypatch.setitem(sys.modules, "torch_tensorrt", stand_in)
    monkeypatch.setattr(tensor_rt, "version", lambda _: "2.8.0+cu126")
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    engine = EngineCache(glance, "tensorrt", "cpu")
    engine.folder = tmp_path / "engine"
    build.build(engine, engine.folder)
    answer = engine.load(threads=1)(sample)["density"]
    expected = load_backend(glance, "eager", "cpu")(sample)["density"]
    assert 0 < difference(answer, expected) < TOLERANCE["fp16"] / 2
    assert calls[0].keys() == {"arg_inputs", "device", "use_explicit_typing"}


def test_weights_are_halved_once_and_bytes_go_in_as_half(glance):
    served = HalfExportWrapper(glance, "cpu")
    convolutions = [layer for layer in served.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert {layer.weight.dtype for layer in convolutions} == {torch.half}
    assert (served.example["clip"].dtype, served.example["road"].dtype) == (torch.half, torch.float)


@pytest.mark.parametrize("size", [(64, 48), (224, 224), (256, 192), (640, 360), (800, 600)])
@pytest.mark.parametrize(
    ("channels", "to_rgb"),
    [((3,), None), ((3,), cv2.COLOR_BGR2RGB), ((4,), cv2.COLOR_BGRA2RGB), ((), cv2.COLOR_GRAY2RGB)],
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def test_the_device_shrinks_frames_as_training_did(size, channels, to_rgb, device):
    padded = np.random.default_rng(0).integers(0, 256, (360, 648, *channels), np.uint8)
    padded.flags.writeable = False
    frame = Frame(0, padded[:, :640], to_rgb)
    on_device = GpuFrameStorage(device).downsample(frame, size).cpu().numpy()
    assert abs(on_device.astype(int) - frame.rgb(size)).max() <= 1
