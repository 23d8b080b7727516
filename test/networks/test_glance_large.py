import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file

from driver_gaze_ros import Predictor
from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.networks.catalog import dinov2_weights, find_model
from driver_gaze_ros.networks.glance.scene import Dinov2


@pytest.fixture(scope="module")
def published():
    try:
        return dinov2_weights(fetch=True)
    except ModelError as error:
        pytest.skip(str(error))


def test_without_the_encoder_it_asks_for_prepare_and_fetches_nothing(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda **_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda **_: pytest.fail("fetched"))
    with pytest.raises(ModelError, match="driver-gaze prepare --model glance_large"):
        Predictor("glance_large")


@torch.no_grad()
def test_the_encoder_computes_what_its_publishers_code_does(published):
    transformers = pytest.importorskip("transformers")
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    reference = transformers.Dinov2Model.from_pretrained(published.parent, config=config).eval()
    encoder = Dinov2((84, 56)).eval()
    encoder.load_pretrained()
    # The two libraries resize the position embedding differently.
    reference.embeddings.interpolate_pos_encoding = lambda *_: encoder.vit.pos_embed
    frames = torch.randint(256, (1, 56, 84, 3), generator=torch.Generator().manual_seed(0))
    expected = reference(encoder.normalise(frames).permute(0, 3, 1, 2)).last_hidden_state[:, 1:]
    [features] = encoder(frames)
    torch.testing.assert_close(features[:, 384:].flatten(2).mT, expected, atol=1e-3, rtol=0)


def test_it_runs_from_a_checkpoint_that_holds_no_encoder(published, town):
    assert not any("encoder" in key for key in load_file(find_model("glance_large")))
    prediction = Predictor("glance_large", backend="eager").predict(town.drive.render(0)[..., ::-1])
    width, height = prediction.camera.size
    assert prediction.points[0, :2] == pytest.approx((width / 2, height / 2), abs=0.08 * width)
