import numpy as np
import onnx
import pytest
import torch
from onnxruntime import InferenceSession
from torch import nn

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.inference.backends import quantise as quantising
from driver_gaze_ros.inference.backends.quantise import quantise

SIDE = 256


class Toy(nn.Module):
    """Large linear layers of both of the exporter's kinds, a small one, and a large blur."""

    def __init__(self):
        super().__init__()
        self.large = nn.ModuleList(nn.Linear(SIDE, SIDE) for _ in range(2))
        self.large[0].weight.data[:, 0] = 0
        self.small = nn.Linear(SIDE, 8)
        self.register_buffer("blur", torch.rand(SIDE, SIDE) / SIDE)

    def forward(self, picture):
        return self.small(self.large[1](self.large[0](picture)[0]) @ (torch.eye(SIDE) + self.blur))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("quantise") / "toy.onnx"
    names = {"input_names": ["picture"], "output_names": ["log_density"]}
    example = (torch.zeros(1, SIDE, SIDE),)
    torch.onnx.export(Toy().eval(), example, path, dynamo=True, external_data=False, **names)
    return path


@pytest.fixture
def sample():
    return {"picture": np.random.default_rng(0).normal(size=(1, SIDE, SIDE)).astype(np.float32)}


def test_large_linear_layers_alone_get_weights_that_cannot_overflow(source, sample, tmp_path):
    quantise(source, tmp_path / "int8.onnx", [sample])
    weights = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / "int8.onnx").graph.initializer)
    integers = [weight for weight in weights if weight.dtype == np.int8 and weight.ndim == 2]
    assert [weight.shape for weight in integers] == [(SIDE, SIDE)] * 2
    # Without VNNI, two products of an input byte and a weight are added in 16 bits.
    assert 2 * 255 * int(np.abs(integers).max()) < 2**15
    exact, rough = (
        InferenceSession(path).run(None, sample)[0] for path in (source, tmp_path / "int8.onnx")
    )
    assert 0 < np.abs(exact - rough).max() < 0.2 * exact.std()


def test_a_model_that_int8_would_harm_is_refused(source, sample, tmp_path):
    sample["picture"][0, 0, 0] = 1000  # it meets only zeros, but takes up all 256 levels
    with pytest.raises(ModelError, match="change too much"):
        quantise(source, tmp_path / "int8.onnx", [sample])


def test_a_model_with_no_large_layer_is_refused(source, sample, tmp_path, monkeypatch):
    monkeypatch.setattr(quantising, "_LEAST_PRODUCTS", 10**9)
    with pytest.raises(ModelError, match="no layer"):
        quantise(source, tmp_path / "int8.onnx", [sample])
