"""A user's own network class: trained by a recipe, and imported only when the user names it."""

import re
import sys
from pathlib import Path

import cv2
import pytest
import torch
from reduced import ATTENTION
from safetensors.torch import save_file

from driver_gaze_ros import Predictor
from driver_gaze_ros.cli.sharpen import sharpen
from driver_gaze_ros.core.errors import DriverGazeError, ModelError
from driver_gaze_ros.inference.backends.engine_cache import EngineCache
from driver_gaze_ros.networks.checkpoint import build_network, load_checkpoint, save_checkpoint
from driver_gaze_ros.networks.header import Header, Inputs
from driver_gaze_ros.networks.reinforced import ReinforcedAttention
from driver_gaze_ros.networks.user_classes import VARIABLE
from driver_gaze_ros.training.fit import fit
from driver_gaze_ros.training.recipe import load_recipe

MANUAL = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
[EXAMPLE] = re.findall(r"```python\n(# my_networks\.py.*?)```", MANUAL, re.DOTALL)
OTHERS = """
class Tied(Tiny):
    def __init__(self, size):
        super().__init__()
        self.inputs, self.again = Inputs(frame_size=size), self.layers

class Logits(Tiny):
    def forward(self, clip):
        return self.layers(clip[:, -1].permute(0, 3, 1, 2) / 255)[:, 0]

class Blind(Network):
    pass

Plain = nn.Conv2d
"""
TINY = "my_networks:Tiny"


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    (path := tmp_path / "my_networks.py").write_text(EXAMPLE + OTHERS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(VARIABLE, "")
    yield path
    sys.modules.pop("my_networks", None)


def train(recipe_file, architecture, *overrides):
    changes = f"model.architecture={architecture}", "model.settings={}", *overrides
    return fit(load_recipe(recipe_file, changes)).checkpoint


def test_the_manuals_network_learns_and_runs_compiled(recipe_file, spots, source, monkeypatch):
    checkpoint = train(recipe_file, TINY, "model.settings.channels=4", "fit.repeats=8")
    monkeypatch.setenv(VARIABLE, f"other:Network, {TINY}")
    predictor = Predictor(checkpoint, backend="onnx")
    rgb = cv2.resize(cv2.imread(str(spots / "00.png")), predictor.inputs.frame_size)
    density = predictor.backend({"clip": rgb[None]})["density"]
    assert cv2.resize(rgb, density.shape[::-1])[..., 0].flat[density.argmax()] > 128  # the spot

    assert EngineCache(checkpoint, "onnx", "cpu").is_built
    source.write_text(EXAMPLE.replace("ReLU", "GELU"))
    assert not EngineCache(checkpoint, "onnx", "cpu").is_built


def test_shared_weights_and_sizes_from_yaml_are_saved_and_sharpened(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "my_networks:Tied")
    network = build_network("my_networks:Tied", {"size": [64, 32]})
    save_checkpoint(network, tmp_path / "base", {})
    save_checkpoint(ReinforcedAttention(**ATTENTION), tmp_path / "agent", {})
    sharpen(str(tmp_path / "base"), str(tmp_path / "agent"), tmp_path / "both")
    base = load_checkpoint(tmp_path / "both").base
    assert base.inputs == Inputs(frame_size=(64, 32))
    assert torch.equal(base.again[0].weight, network.layers[0].weight)


@pytest.mark.parametrize("allowed", ["", "my_networks:Tied", "my_networks", "*"])
@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        (TINY, {}),
        ("sharpened", {"architecture": TINY}),
        ("sharpened", {"architecture": "sharpened", "base": {"architecture": TINY}}),
    ],
)
def test_a_checkpoint_alone_imports_nothing(architecture, settings, allowed, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, allowed)
    path = tmp_path / "stranger.safetensors"
    save_file({}, path, Header(architecture, settings, Inputs((128, 72))).to_metadata())
    for use in (Predictor, load_checkpoint, lambda path: EngineCache(path, "onnx", "cpu").folder):
        with pytest.raises(ModelError, match=f"export {VARIABLE}={TINY}"):
            use(path)
    assert "my_networks" not in sys.modules


@pytest.mark.parametrize(
    ("architecture", "overrides", "message"),
    [
        ("absent:Tiny", [], "cannot be imported .* PYTHONPATH"),
        ("my_networks:Tin", [], "has no class Tin"),
        ("my_networks.Tiny", [], "as package.module:Class"),
        ("my_networks:Plain", [], "not a subclass"),
        ("my_networks:Blind", [], "must set `self.inputs`"),
        ("my_networks:Logits", [], "Expected a log density"),
        (TINY, ["model.settings.chanels=4"], "do not suit my_networks:Tiny.*chanels"),
    ],
)
def test_a_mistake_is_named_before_training(recipe_file, architecture, overrides, message):
    with pytest.raises(DriverGazeError, match=message):
        train(recipe_file, architecture, *overrides)
