import copy
from functools import reduce

import pytest
import torch
from networks.scout_oracle import write_folder

from driver_gaze_ros.cli.import_scout import import_scout
from driver_gaze_ros.core.context import PatchStyle
from driver_gaze_ros.core.errors import ModelError, OutputError
from driver_gaze_ros.networks.checkpoint import load_checkpoint
from driver_gaze_ros.networks.scout_plus.importer import find_weights, import_network, settings_from

CONFIG = {
    "model_class": "SCOUT_map_v1",
    "dataset": "BDD-A",
    "best_weights": "checkpoint_3.pt",
    "model_params": {
        "map_params": {"radius": 150, "obs_traj": True},
        "transformer_params": {"fuse_idx": [1, 2], "num_att_heads": [8, 4, 4]},
    },
    "train_params": {"lr": 0.0001},
}
MAP_ONLY = CONFIG | {"model_class": "SCOUT_map_v2"}
MAP_CONVS = [(10, 2, 5, 5), (20, 10, 3, 3), (10, 20, 3, 3), (1, 10, 1, 1)]
MAP_ONLY_SHAPES = {
    "decoder.convtsp1.0.weight": (384, 768, 1, 3, 3),
    "decoder.convtsp2.0.weight": (192, 384, 3, 3, 3),
    "decoder.convtsp3.0.weight": (96, 192, 5, 3, 3),
    "decoder.convtsp4.conv3_1.weight": (64, 96, 5, 3, 3),
    "decoder.convtsp4.conv3_2.weight": (32, 64, 1, 3, 3),
    "decoder.convtsp4.conv3_3.weight": (1, 32, 1, 1, 1),
    "decoder.convtsp4.conv3_3.bias": (1,),
    **{f"map_encoder.convs.{i}.weight": shape for i, shape in enumerate(MAP_CONVS)},
    **{f"map_encoder.convs.{i}.bias": shape[:1] for i, shape in enumerate(MAP_CONVS)},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("published"), MAP_ONLY, MAP_ONLY_SHAPES)


def changed(key, value):
    config = copy.deepcopy(CONFIG)
    *sections, last = key.split(".")
    reduce(dict.get, sections, config)[last] = value
    return config


def test_the_command_writes_a_checkpoint_with_its_rate_and_patch(driver_gaze, folder, tmp_path):
    driver_gaze("import-scout", folder, "-o", tmp_path / "model")
    network = load_checkpoint(tmp_path / "model")
    assert network.inputs.shapes() == {"patch": ((2, 128, 128), "uint8")}
    assert network.inputs.clip_rate_hz == 29
    assert network.inputs.patch == PatchStyle(150, 128, 1.4, all_ways=False, route_rate_hz=29)
    patch = torch.randint(256, (1, 2, 128, 128), dtype=torch.uint8)
    direct = import_network(MAP_ONLY, folder / "checkpoint_3.pt")
    assert torch.equal(network(patch=patch), direct(patch=patch))


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "There is no"), ("", "no settings"), ("a: !!python/name:os.getcwd", "not plain YAML")],
)
def test_the_command_explains_a_bad_config(driver_gaze, tmp_path, text, message):
    if text is not None:
        (tmp_path / "config.yaml").write_text(text)
    result = driver_gaze("import-scout", tmp_path, "-o", tmp_path / "model", ok=False)
    assert message in result.stderr
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("name", ["config.yaml", "checkpoint_3.pt"])
def test_the_command_never_overwrites_its_inputs(folder, name):
    before = (folder / name).read_bytes()
    with pytest.raises(OutputError, match="input"):
        import_scout(folder, folder / name, force=True)
    assert (folder / name).read_bytes() == before


def test_their_fusion_index_counts_from_the_deepest_block():
    settings = settings_from(CONFIG)
    assert (settings["fused_blocks"], settings["fusion_heads"]) == ([2, 3], 4)


@pytest.mark.parametrize(
    ("key", "value"), [("model_params.use_map", False), ("model_class", "SCOUT_task")]
)
def test_both_of_their_scene_only_models_are_understood(key, value):
    settings = settings_from(changed(key, value))
    assert (settings["scene"], settings["map"]) == (True, False)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model_class", "ViNet"),
        ("dataset", "LBW"),
        ("model_params", None),
        ("model_params.use_task", True),
        ("model_params.img_size", [448, 448]),
        ("model_params.clip_size", 32),
        ("model_params.num_encoder_layers", 3),
        ("model_params.novelty", 1),
        ("model_params.map_params.full_traj", True),
        ("model_params.map_params.coords", True),
        ("model_params.map_params.dist", True),
        ("model_params.map_params.radius", "far"),
        ("model_params.map_params.lanes", True),
        ("model_params.transformer_params.add_and_norm", False),
        ("model_params.transformer_params.fuse_idx", [4]),
        ("model_params.transformer_params.fuse_idx", []),
        ("model_params.transformer_params.num_att_heads", [2, 2, 4]),
        ("model_params.transformer_params.num_att_heads", [2]),
    ],
)
def test_an_unsupported_setting_is_named(key, value):
    with pytest.raises(ModelError, match=key):
        settings_from(changed(key, value))


def test_weights_that_another_config_made_are_refused(folder):
    without_route = changed("model_params.map_params.obs_traj", False)
    with pytest.raises(ModelError, match=r"does not fit.*map_encoder\.convs\.0"):
        import_network(without_route | {"model_class": "SCOUT_map_v2"}, folder / "checkpoint_3.pt")


def test_a_pickled_object_is_never_built(tmp_path):
    marker = tmp_path / "built"

    class Intruder:
        def __reduce__(self):
            return open, (str(marker), "w")

    torch.save({"weight": Intruder()}, tmp_path / "model.pt")
    with pytest.raises(ModelError, match="not a plain state dict"):
        import_network(MAP_ONLY, tmp_path / "model.pt")
    assert not marker.exists()


def test_a_broken_download_is_explained(folder, tmp_path):
    for content in (b"", b"<html>Sign in</html>", (folder / "checkpoint_3.pt").read_bytes()[:9999]):
        (tmp_path / "model.pt").write_bytes(content)
        with pytest.raises(ModelError, match="Download it again"):
            import_network(MAP_ONLY, tmp_path / "model.pt")


def test_the_weights_are_the_named_file_or_else_the_only_one(tmp_path):
    (tmp_path / "a.pt").touch()
    assert find_weights(tmp_path, {"best_weights": "None"}) == tmp_path / "a.pt"
    with pytest.raises(ModelError, match=r"b\.pt is missing"):
        find_weights(tmp_path, {"best_weights": "b.pt"})
    (tmp_path / "b.pt").touch()
    assert find_weights(tmp_path, {"best_weights": "b.pt"}) == tmp_path / "b.pt"
    with pytest.raises(ModelError, match=r"holds 2 \.pt files"):
        find_weights(tmp_path, {})
