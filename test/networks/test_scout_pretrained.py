"""Adapting published encoders, on random weights of their architectures."""

import pytest
import timm
import torch
from torchvision.models.video import Swin3D_S_Weights, swin3d_s

from driver_gaze_ros.core.errors import SettingError
from driver_gaze_ros.networks.scout_plus import ScoutPlus
from driver_gaze_ros.networks.scout_plus.scene_encoder import SWIN_T, load_swin_weights

NARROW = {"width": 12, "heads": [1, 2, 2, 4]}


def perturbed(model):
    """Fresh norms and position biases are too plain to show a mix-up."""
    for name, weight in model.named_parameters():
        if "bias" in name or weight.ndim == 1:
            weight.data += (1.0 if "table" in name else 0.1) * torch.randn_like(weight)
    return model.eval()


@pytest.fixture(scope="module")
def swin_t():
    torch.manual_seed(0)
    return perturbed(timm.create_model(SWIN_T, embed_dim=12, num_heads=NARROW["heads"]))


@torch.inference_mode()
def test_an_inflated_swin_t_sees_a_still_clip_as_the_original_sees_the_image(swin_t):
    encoder = ScoutPlus(**NARROW, patch_norm=True).eval().encoder
    load_swin_weights(encoder, swin_t.state_dict())
    image = torch.randn(1, 3, 224, 224)
    ours = encoder(image[:, :, None].expand(-1, -1, 16, -1, -1))
    theirs = swin_t.forward_intermediates(image, intermediates_only=True)
    for video, still in zip(ours.values(), theirs, strict=True):
        expected = still.permute(0, 2, 3, 1)[:, None].expand_as(video)
        torch.testing.assert_close(video, expected, rtol=0, atol=1e-4)


@torch.inference_mode()
def test_without_a_patch_norm_tokens_differ_from_the_originals_only_in_length(swin_t):
    encoder = ScoutPlus(**NARROW, frame_size=[64, 64]).encoder
    load_swin_weights(encoder, swin_t.state_dict())
    image, offset = torch.randn(1, 3, 224, 224), swin_t.patch_embed.norm.bias
    ours = encoder.patch_embed(image[:, :, None].expand(-1, -1, 4, -1, -1))[:, 0]
    similarity = torch.cosine_similarity(ours - offset, swin_t.patch_embed(image) - offset, -1)
    assert similarity.min() > 0.9999


@torch.inference_mode()
def test_swin_s_sees_a_clip_as_torchvisions_sees_it_at_half_the_frame_rate(monkeypatch):
    torch.manual_seed(0)
    published = perturbed(swin3d_s())
    monkeypatch.setattr(Swin3D_S_Weights, "get_state_dict", lambda *_, **__: published.state_dict())
    network = ScoutPlus(encoder="swin_s", map=False, frame_size=[224, 224]).eval()
    network.load_pretrained()
    clip = torch.randn(1, 3, 16, 224, 224)
    halved = clip.unflatten(2, (8, 2)).mean(3)
    expected = published.features(published.patch_embed(halved))
    torch.testing.assert_close(network.encoder(clip)[4], expected, rtol=0, atol=1e-3)


def test_a_shape_that_nobody_published_is_refused_before_any_download():
    with pytest.raises(SettingError, match="pretrained=false"):
        ScoutPlus(**NARROW).load_pretrained()
