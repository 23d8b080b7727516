from itertools import combinations

import pytest
import torch
from reduced import MULTI_BRANCH, noise_for
from safetensors.torch import save_file
from torch import nn

from driver_gaze_ros.core.errors import ModelError, SettingError
from driver_gaze_ros.networks.checkpoint import load_checkpoint, save_checkpoint
from driver_gaze_ros.networks.multi_branch import MultiBranch
from driver_gaze_ros.networks.multi_branch.branch import C3D, GREY_LEVELS
from driver_gaze_ros.networks.weights import read_tensors

NEEDS = {"image": {"clip", "video"}, "flow": {"flow"}, "segmentation": {"classes"}}


def reduced(**settings):
    torch.manual_seed(0)
    return MultiBranch(**MULTI_BRANCH | settings)


def test_the_defaults_are_the_published_layers():
    seen = []
    with torch.device("meta"):
        network = MultiBranch()
        for layer in network.image.modules():
            if isinstance(layer, nn.Conv2d | nn.Conv3d):
                layer.register_forward_hook(lambda _, __, output: seen.append(output.shape[1:]))
        assert network(**network.example_inputs()).shape == (1, 112, 112)
    coarse = [(64, 16, 112, 112), (128, 16, 56, 56), *[(256, 8, 28, 28)] * 2]
    coarse += [*[(512, 4, 14, 14)] * 2, (1, 112, 112)]
    assert seen == [*coarse, *((channels, 448, 448) for channels in (32, 16, 8, 1))]


@pytest.mark.parametrize("branches", [c for n in (1, 2, 3) for c in combinations(NEEDS, n)])
def test_any_branches_ask_for_their_own_inputs_and_use_them_all(branches, tmp_path):
    network = reduced(branches=branches)
    inputs = noise_for(network)
    assert set(inputs) == set().union(*map(NEEDS.get, branches))
    log_density = network(**inputs)
    assert log_density.exp().sum((1, 2)).tolist() == pytest.approx([1, 1])
    for name, values in inputs.items():
        assert not torch.equal(network(**inputs | {name: 255 - values}), log_density)
    save_checkpoint(network, tmp_path / "model.safetensors", {})
    assert torch.equal(load_checkpoint(tmp_path / "model.safetensors")(**inputs), log_density)


def test_the_crop_stream_shares_c3d_and_has_a_head_of_its_own():
    network = reduced(branches=["flow"])
    log_density, losses = network.training_pass(torch.rand(2, 20, 30), **noise_for(network))

    def reached(loss):
        network.zero_grad()
        loss.backward()
        return {n.split(".")[1] for n, p in network.named_parameters() if p.grad is not None}

    assert reached(losses["crop_kld/flow"]) == {"c3d", "crop_head"}
    assert reached(log_density.sum()) == {"c3d", "coarse_head", "refine", "refine_head"}


def test_a_crop_and_its_truth_are_cut_from_the_same_place():
    """A head that passes on the brightness scores near zero when the truth is that brightness."""
    network = reduced(branches=["flow"])
    network.flow._features = lambda clip, batch: clip.unflatten(0, (batch, -1))[:, -1, :1]
    network.flow.crop_head = network.flow.coarse_head = nn.Identity()
    flow = noise_for(network, 8)["flow"]
    truth = flow[:, -1, :, :, 0].float()
    matched, mirrored = (network.training_pass(t, flow=flow)[1] for t in (truth, truth.flip(2)))
    assert matched["crop_kld/flow"] < 1e-3 < 0.05 < mirrored["crop_kld/flow"]


def test_only_the_rgb_branches_subtract_a_mean_frame():
    network = reduced()
    batches = [noise_for(network, size) | {"truth": torch.ones(size, 4, 4)} for size in (3, 1)]
    network.calibrate(batches)
    for branch, name in ((network.image, "video"), (network.flow, "flow")):
        mean = torch.cat([batch[name][:, -1] for batch in batches]).float().mean(0)
        assert torch.allclose(branch.mean_frame[0].permute(1, 2, 0), mean)
    assert not network.segmentation.mean_frame.any()


@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("c3d.pth", ["conv1", "conv2", "conv3a", "conv3b", "conv4a", "conv4b", "conv5a"]),
        ("c3d.safetensors", [f"features.{index}" for index in (0, 3, 6, 8, 11, 13, 16)]),
    ],
)
def test_published_c3d_weights_give_their_own_features(tmp_path, file, names):
    network, theirs = reduced(), C3D(3, 4)
    layers = [*(layer for layer in theirs if isinstance(layer, nn.Conv3d)), nn.Conv3d(32, 32, 3)]
    weights = nn.ModuleDict({"fc6": nn.Linear(2, 2)}).state_dict()
    for name, layer in zip(names, layers, strict=True):
        weights |= layer.state_dict(prefix=f"{name}.")
    (torch.save if file.endswith("pth") else save_file)(weights, tmp_path / file)
    network.load_backbone(read_tensors(tmp_path / file))
    grey_levels = 50 * torch.randn(1, 4, 3, 24, 24)
    for branch in (network.image, network.flow):
        features = GREY_LEVELS * branch.c3d(grey_levels / GREY_LEVELS)
        assert torch.allclose(features, theirs(grey_levels), atol=1e-4)
    with pytest.raises(ModelError, match="six convolutions"):
        reduced(width=8).load_backbone(weights)
    with pytest.raises(SettingError, match="no use for"):
        reduced(branches=["segmentation"]).load_backbone(weights)


def test_weights_that_hold_objects_are_refused(tmp_path):
    torch.save(nn.Linear(2, 2), tmp_path / "whole.pth")
    with pytest.raises(ModelError, match="unsafe"):
        read_tensors(tmp_path / "whole.pth")


@pytest.mark.parametrize(
    "wrong",
    [{"branches": []}, {"branches": "image"}, {"coarse_px": 20}, {"output_stride": 5}],
)
def test_wrong_settings_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        reduced(**wrong)
