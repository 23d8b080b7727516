from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.networks.checkpoint import load_checkpoint, save_checkpoint
from driver_gaze_ros.networks.glance.scene import GlanceScene
from driver_gaze_ros.networks.header import Inputs, read_header


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    network = GlanceScene(frame_size=(96, 64), channels=8).eval()
    path = tmp_path_factory.mktemp("checkpoint") / "model.safetensors"
    save_checkpoint(network, path, {"data": "none"})
    return network, path


def test_a_loaded_network_predicts_what_the_saved_one_did(saved):
    network, path = saved
    loaded = load_checkpoint(path)
    clip = torch.randint(256, (2, 1, 64, 96, 3), dtype=torch.uint8)
    assert torch.equal(loaded(clip), network(clip))
    assert not any(module.training for module in loaded.modules())
    assert loaded.inputs == Inputs(frame_size=(96, 64))
    assert read_header(path).notes == {"data": "none"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": "glance_scen"}, "Did you mean 'glance_scene'"),
        ({"settings": {"frame_size": [96, 64], "channels": 16}}, "size mismatch"),
        ({"settings": {"depth": 3}}, "depth"),
        ({"inputs": Inputs(frame_size=(32, 32))}, "other inputs"),
    ],
)
def test_a_header_that_does_not_match_is_refused(saved, tmp_path, change, message):
    header = replace(read_header(saved[1]), **change)
    save_file(load_file(saved[1]), tmp_path / "bad", header.to_metadata())
    with pytest.raises(ModelError, match=message):
        load_checkpoint(tmp_path / "bad")


def test_a_missing_weight_is_never_left_random(saved, tmp_path):
    weights = load_file(saved[1])
    del weights["readout.at_8.1.weight"]
    save_file(weights, tmp_path / "bad", read_header(saved[1]).to_metadata())
    with pytest.raises(ModelError, match=r"readout\.at_8\.1\.weight"):
        load_checkpoint(tmp_path / "bad")


@pytest.mark.parametrize("kept", [0, 5, 200, -100])
def test_a_truncated_file_is_refused(saved, tmp_path, kept):
    (tmp_path / "bad").write_bytes(saved[1].read_bytes()[:kept])
    with pytest.raises(ModelError, match="not a whole safetensors file"):
        load_checkpoint(tmp_path / "bad")


def test_a_foreign_file_is_refused(saved, tmp_path):
    save_file(load_file(saved[1]), tmp_path / "foreign", {"format": "pt"})
    with pytest.raises(ModelError, match="not a driver_gaze_ros checkpoint"):
        read_header(tmp_path / "foreign")
    torch.save(saved[0].state_dict(), tmp_path / "model.pt")
    with pytest.raises(ModelError, match="not a whole safetensors file"):
        read_header(tmp_path / "model.pt")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2, "more": 1', "version 2.*Upgrade"),
        ('"format_version": 1', '"format_version": "1"', "malformed"),
        ('"format_version": 1,', "", "malformed.*format_version"),
        ("{", "[", "malformed"),
        ('"inputs"', '"input"', "malformed.*inputs"),
        ('"glance_scene"', "[]", "malformed.*architecture"),
        ('{"data": "none"}', "null", "malformed.*notes"),
        ('"patch": null', '"patch": {"colour": 1}', "malformed.*colour"),
        ("[96, 64]", '"96x64"', "malformed"),
        ("[96, 64]", "[96, -64]", "malformed.*size"),
        ("[96, 64]", "[960000, 640000]", "malformed.*size"),
        ('"clip_rate_hz": 25.0', '"clip_rate_hz": 0', "malformed.*rate"),
    ],
)
def test_a_malformed_header_is_refused(saved, tmp_path, old, new, message):
    metadata = {k: v.replace(old, new) for k, v in read_header(saved[1]).to_metadata().items()}
    save_file({}, tmp_path / "bad", metadata)
    with pytest.raises(ModelError, match=message):
        read_header(tmp_path / "bad")


def test_nan_weights_are_refused(saved, tmp_path):
    weights = load_file(saved[1])
    weights["readout.at_8.1.weight"] = weights["readout.at_8.1.weight"] * torch.nan
    save_file(weights, tmp_path / "bad", read_header(saved[1]).to_metadata())
    with pytest.raises(ModelError, match="NaN"):
        load_checkpoint(tmp_path / "bad")
