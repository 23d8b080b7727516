from copy import deepcopy

import pytest
import torch
from reduced import ATTENTION, MULTI_BRANCH, SCOUT_PLUS, noise_for, stirred

from driver_gaze_ros.networks.catalog import find_model
from driver_gaze_ros.networks.checkpoint import load_checkpoint
from driver_gaze_ros.networks.multi_branch import MultiBranch
from driver_gaze_ros.networks.reinforced import Sharpened
from driver_gaze_ros.networks.scout_plus import ScoutPlus

SCOUT_VARIANTS = {
    "usual": {},
    "scene": {"map": False},
    "map": {"scene": False},
    "deepest_and_shallowest": {"fused_blocks": [1, 4], "fusion_heads": 3, "output_stride": 2},
    "everything": {"route": True, "fused_blocks": [2, 3, 4], "encoder": "swin_s", "blur": False},
    "in_chunks": {"frame_size": [288, 288], "output_stride": 4},
}


def assert_same_outputs(network, device):
    batch = noise_for(network, 1)
    optimised = deepcopy(network).optimised_for_inference(device).outputs(**batch)
    plain = network.outputs(**batch)
    assert plain["log_density"].std() > 0.02
    torch.testing.assert_close(optimised, plain, rtol=0, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("variant", SCOUT_VARIANTS)
def test_scout_plus_keeps_its_outputs(variant, device):
    assert_same_outputs(stirred(ScoutPlus, **SCOUT_PLUS | SCOUT_VARIANTS[variant]), device)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "sizes",
    [{}, {"clip_length": 16, "coarse_px": 32}, {"clip_length": 7, "coarse_px": 40}],
    ids=["least", "whole_tiles", "odd_length"],
)
def test_multi_branch_keeps_its_outputs(sizes, device):
    network = stirred(MultiBranch, **MULTI_BRANCH | sizes)
    assert_same_outputs(network, device)

    # Behind untrained heads the density hardly depends on C3D, so compare its output too.
    optimised = deepcopy(network).optimised_for_inference(device)
    side_px = network.config.coarse_px
    for name, channels in (("image", 3), ("segmentation", 19)):
        clip = torch.randn(network.config.clip_length, channels, side_px, side_px)
        branches = getattr(network, name), getattr(optimised, name)
        plain, actual = (b.coarse_head(b._features(clip, 1)) for b in branches)
        assert plain.std() > 0.01
        torch.testing.assert_close(actual, plain, rtol=0, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_sharpened_network_optimises_each_part(device):
    network = stirred(Sharpened, base=MULTI_BRANCH, attention=ATTENTION)
    assert_same_outputs(network, device)
    optimised = network.optimised_for_inference(device)
    assert isinstance(optimised.base.image.upsample, torch.nn.Identity)
    assert isinstance(optimised.attention.eye.encoder.layer1[0].bn1, torch.nn.Identity)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_glance_keeps_its_outputs(device):
    assert_same_outputs(load_checkpoint(find_model("glance")), device)
