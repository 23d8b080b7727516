import subprocess
import sys

import pytest
import torch

from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.errors import DriverGazeError
from driver_gaze_ros.inference.backends import load_backend
from driver_gaze_ros.inference.feed import Feed
from driver_gaze_ros.inference.offline import views
from driver_gaze_ros.networks.catalog import find_model
from driver_gaze_ros.networks.header import read_header
from driver_gaze_ros.streets.load import load_map

GLANCE = find_model("glance")
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def test_onnx_and_pytorch_give_the_same_density(town, device):
    feed = Feed(read_header(GLANCE).inputs)
    *_, (_, view) = views(Bag(town.bag).drive(), feed, load_map(town.map))
    sample = feed.sample(view)
    onnx, eager = load_backend(GLANCE, "auto", "cpu"), load_backend(GLANCE, "eager", device)
    assert onnx.name == "onnx"
    assert abs(onnx(sample)["density"] - eager(sample)["density"]).sum() < (
        1e-4 if device == "cpu" else 1e-2
    )


def test_serving_on_a_cpu_never_imports_torch():
    script = (
        "import sys; from driver_gaze_ros.nodes.gaze_node import find_model, load_backend;"
        "load_backend(find_model('glance'), device='cpu'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize(
    ("backend", "device", "message"),
    [
        ("onyx", "cpu", "Did you mean 'onnx'"),
        ("auto", "gpu", "Use auto"),
        ("auto", "cuda:99", "no GPU"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(backend, device, message):
    with pytest.raises(DriverGazeError, match=message):
        load_backend(GLANCE, backend, device)
