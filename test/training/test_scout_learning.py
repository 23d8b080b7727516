"""SCOUT+'s recipes, and a short form of benchmarks/scout_plus_learning.py on synthetic fog."""

import runpy
from types import SimpleNamespace

import pytest

from driver_gaze_ros.core.files import share_dir
from driver_gaze_ros.networks.scout_plus.settings import Settings
from driver_gaze_ros.training.fit import fit
from driver_gaze_ros.training.recipe import load_recipe

SHORT = [
    "model.settings.frame_size=[32, 32]",
    "model.settings.width=12",
    "model.settings.fused_blocks=[1]",  # so small a frame leaves the later blocks too few tokens
    "data.training=1-6",
    "data.validation=''",
    "fit.epochs=1",
    "fit.learning_rate=0.003",
]


def test_in_fog_the_map_beats_the_scene_alone_and_the_mean_map(tmp_path):
    script = SimpleNamespace(**runpy.run_path(share_dir() / "benchmarks/scout_plus_learning.py"))
    script.generate(tmp_path, [*range(1, 7), 11, 12], script.FOG_M["fog"])
    scores = {}
    for variant in script.VARIANTS:
        recipe = script.recipe_for(tmp_path, variant, [*SHORT, "fit.device=cpu"])
        scores[variant] = script.score(fit(recipe).checkpoint, recipe, "11-12")
    with_map = scores.pop("scene and map")
    for rival in scores.values():
        assert with_map["kld"] < rival["kld"] - 0.1
        assert with_map["cc"] > rival["cc"] + 0.03


@pytest.mark.parametrize(
    ("name", "rate_hz", "road_width_m"), [("scout_plus", 25, 7), ("scout_plus_bdda", 29, 1.4)]
)
def test_the_full_recipes_keep_the_papers_settings(name, rate_hz, road_width_m):
    recipe = load_recipe(share_dir() / "config" / f"{name}.yaml")
    inputs, fitting = Settings(**recipe.model.settings).inputs, recipe.fit
    assert (inputs.frame_size, inputs.clip_length, inputs.clip_rate_hz) == ((224, 224), 16, rate_hz)
    assert (inputs.patch.radius_m, inputs.patch.road_width_m) == (100, road_width_m)
    assert (fitting.epochs, fitting.batch_size, recipe.data.every) == (20, 4, 8)
    assert (fitting.learning_rate, fitting.schedule) == (1e-4, "constant")


def test_the_map_recipe_needs_no_video():
    recipe = load_recipe(share_dir() / "config" / "scout_plus_map.yaml")
    assert list(Settings(**recipe.model.settings).inputs.shapes()) == ["patch"]
