from copy import deepcopy

import pytest
import torch
from reduced import SCOUT_PLUS, noise_for

from driver_gaze_ros.networks.scout_plus import ScoutPlus

SCOUT_VARIANTS = {
    "usual": {},
    "scene": {"map": False},
    "map": {"scene": False},
    "deepest_and_shallowest": {"fused_blocks": [1, 4], "fusion_heads": 3, "output_stride": 2},
    "everything": {"route": True, "fused_blocks": [2, 3, 4], "encoder": "swin_s", "blur": False},
    "in_chunks": {"frame_size": [288, 288], "output_stride": 4},
}


def stirred(architecture, **settings):
    """With no weight left at a start, such as zero, that would hide its being misplaced."""
    torch.manual_seed(0)
    network = architecture(**settings).eval().requires_grad_(False)
    for weight in network.parameters():
        weight += torch.randn_like(weight) * (0.1 if weight.ndim == 1 else 0.5 * weight.std())
    return network


def assert_same_outputs(network, device):
    batch = noise_for(network, 1)
    fast = deepcopy(network).fast_form(device).outputs(**batch)
    plain = network.outputs(**batch)
    assert plain["log_density"].std() > 0.02
    torch.testing.assert_close(fast, plain, rtol=0, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("variant", SCOUT_VARIANTS)
def test_scout_plus_keeps_its_numbers(variant, device):
    assert_same_outputs(stirred(ScoutPlus, **SCOUT_PLUS | SCOUT_VARIANTS[variant]), device)
