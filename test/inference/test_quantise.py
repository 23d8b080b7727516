import shutil

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import InferenceSession
from torch import nn

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.inference.backends import onnx_runtime
from driver_gaze_ros.inference.backends.onnx_runtime import quantise

SIDE = 256


class Toy(nn.Module):
    """Large linear layers of both of the exporter's kinds, a small one, and a large blur."""

    def __init__(self):
        super().__init__()
        self.large = nn.ModuleList(nn.Linear(SIDE, SIDE) for _ in range(2))
        self.large[0].weight.data[:, 0] = 0
        self.small = nn.Linear(SIDE, 8)
        self.register_buffer("blur", torch.rand(SIDE, SIDE) / SIDE)

    def forward(self, image):
        return self.small(self.large[1](self.large[0](image)[0]) @ (torch.eye(SIDE) + self.blur))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("quantise") / "toy.onnx"
    names = {"input_names": ["image"], "output_names": ["log_density"]}
    example = (torch.zeros(1, SIDE, SIDE),)
    torch.onnx.export(Toy().eval(), example, path, dynamo=True, external_data=False, **names)
    return path


@pytest.fixture
def model(source, tmp_path):
    return shutil.copy(source, tmp_path / "model.onnx")


@pytest.fixture
def sample():
    return {"image": np.random.default_rng(0).normal(size=(1, SIDE, SIDE)).astype(np.float32)}


def test_large_linear_layers_alone_get_weights_that_cannot_overflow(source, model, sample):
    assert quantise(model, [sample])
    weights = map(onnx.numpy_helper.to_array, onnx.load(model).graph.initializer)
    integers = [weight for weight in weights if weight.dtype == np.int8 and weight.ndim == 2]
    assert [weight.shape for weight in integers] == [(SIDE, SIDE)] * 2
    # Without VNNI, two products of an input byte and a weight are added in 16 bits.
    assert 2 * 255 * int(np.abs(integers).max()) < 2**15
    exact, quantised = (InferenceSession(path).run(None, sample)[0] for path in (source, model))
    assert 0 < np.abs(exact - quantised).max() < 0.2 * exact.std()


def test_a_model_that_int8_would_harm_is_refused(model, sample):
    sample["image"][0, 0, 0] = 1000  # it meets only zeros, but takes up all 256 levels
    with pytest.raises(ModelError, match="change too much"):
        quantise(model, [sample])


def test_a_model_with_no_large_layer_is_left_as_it_is(source, model, sample, monkeypatch):
    monkeypatch.setattr(onnx_runtime, "_MIN_PRODUCTS", 10**9)
    assert not quantise(model, [sample])
    assert model.read_bytes() == source.read_bytes()
