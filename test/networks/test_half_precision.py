"""The networks as the GPU backends optimise and wrap them, but run and exported on the CPU."""

import pytest
import torch
from reduced import ATTENTION, MULTI_BRANCH, SCOUT_PLUS, stirred

from driver_gaze_ros.inference.backends.pytorch import HalfExportWrapper
from driver_gaze_ros.inference.backends.self_check import dummy_input
from driver_gaze_ros.networks.catalog import find_model
from driver_gaze_ros.networks.checkpoint import ARCHITECTURES, load_checkpoint, save_checkpoint
from driver_gaze_ros.networks.glance import scene
from driver_gaze_ros.networks.multi_branch import MultiBranch
from driver_gaze_ros.networks.reinforced import Sharpened
from driver_gaze_ros.networks.scout_plus import ScoutPlus
from driver_gaze_ros.networks.scout_plus.decoder import LogDensity

# Of the operators that our networks use, what torch-tensorrt does with each, as read in the source
# of its releases 2.8.0 and 2.15.0. Check a new one in `dynamo/conversion` and `dynamo/lowering`.
CONVERTED = """
    _softmax _to_copy abs add.Tensor amax arange.start_step as_strided atan2 avg_pool2d cat clamp
    clamp.Tensor clone constant_pad_nd convolution cos cumsum div.Tensor eq.Scalar exp expand flip
    full gelu grid_sampler_2d gt.Scalar hardsigmoid index_select leaky_relu linear log matmul
    mean.dim mul.Tensor native_layer_norm neg permute pow.Tensor_Scalar relu round select.int sign
    sin slice.Tensor softplus split.Tensor sqrt squeeze.dim sub.Tensor sum.dim_IntList tanh
    unsqueeze upsample_bicubic2d.vec upsample_bilinear2d.vec where.self getitem
"""
# By torch's own rules, as are all composite operators that it does not convert.
DECOMPOSED = "arange arange.start detach hardswish new_zeros stack transpose.int unbind.int"
# Removed, converted or rewritten by rules of its own, according to the release.
LOWERED = """
    _assert_tensor_metadata _log_softmax _unsafe_view alias max_pool2d_with_indices
    max_pool3d_with_indices repeat scaled_dot_product_attention silu view
"""
TAKEN = {*CONVERTED.split(), *LOWERED.split()}


@pytest.fixture(scope="module")
def _dinov2_in_checkpoint():
    """Keep DINOv2's random weights in the checkpoint, so that the published ones are not needed."""
    with pytest.MonkeyPatch.context() as patch:
        for hook in ("_leave_out_weights", "_supply_weights"):
            patch.setattr(scene, hook, lambda *_: None)
        yield


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory, _dinov2_in_checkpoint):
    # The default ResNet-50's operators, in fewer layers.
    attention = ATTENTION | {"encoder": "resnet18"}
    networks = {
        "sharpened": stirred(Sharpened, base=MULTI_BRANCH, attention=attention),
        "imported": stirred(MultiBranch, **MULTI_BRANCH, original=True),
        "scout_plus": stirred(ScoutPlus, **SCOUT_PLUS, encoder="swin_s"),
        "map_only": stirred(ScoutPlus, **SCOUT_PLUS, scene=False),
        "dinov2": stirred(
            scene.GlanceScene, encoder="dinov2", frame_size=(70, 56), object_channels=8
        ),
    }
    paths = {name: tmp_path_factory.mktemp(name) / "model" for name in networks}
    for name, network in networks.items():
        save_checkpoint(network, paths[name], {})
    return paths | {name: find_model(name) for name in ("glance", "mean_prior")}


@pytest.fixture(
    scope="module",
    params=["glance", "mean_prior", "sharpened", "imported", "scout_plus", "map_only", "dinov2"],
)
def checkpoint(checkpoints, request):
    return checkpoints[request.param]


def test_the_checkpoints_cover_every_architecture(checkpoints):
    parts = {
        type(part) for path in checkpoints.values() for part in load_checkpoint(path).modules()
    }
    assert parts >= set(ARCHITECTURES.values())


@torch.no_grad()
def test_half_precision_keeps_even_the_tails(checkpoint):
    network, wrapper = load_checkpoint(checkpoint), HalfExportWrapper(checkpoint, "cpu")
    batch = {
        name: torch.from_numpy(array)[None] for name, array in dummy_input(network.inputs).items()
    }
    expected = [value for _, value in sorted(network.outputs(**batch).items())]
    outputs = wrapper(*(batch[name].to(slot.dtype) for name, slot in wrapper.example.items()))
    torch.testing.assert_close(list(outputs), expected, rtol=0, atol=0.05)


def test_scouts_blur_keeps_tails_that_half_precision_cannot_hold():
    scores, density = (
        torch.linspace(-40, 0, 56).expand(1, 56, 56).half(),
        LogDensity((56, 56), True),
    )
    with torch.autocast("cpu", torch.half):
        output = density(scores)
    torch.testing.assert_close(output, density(scores.float()))


def test_it_exports_whole_with_operators_that_tensorrt_takes(checkpoint):
    wrapper = HalfExportWrapper(checkpoint, "cpu")
    program = torch.export.export(wrapper, tuple(wrapper.example.values()))
    # These would be made on the host at each call, which a captured graph cannot do.
    assert not program.graph_signature.lifted_tensor_constants

    rules = {op: rule for op, rule in torch.export.default_decompositions().items() if splits(op)}
    for node in program.run_decompositions(rules).graph.nodes:
        if node.op == "call_function":
            assert short(node.target) in TAKEN, node.stack_trace
            assert passes_validators(node), node.format_node()


def short(operator):
    return operator.__name__.removesuffix(".default")


def splits(operator):
    composite = operator.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    return short(operator) in DECOMPOSED.split() or (composite and short(operator) not in TAKEN)


def passes_validators(node):
    """The conditions that its converters set, and TensorRT's own on types."""
    types = {
        source.meta["val"].dtype for source in node.all_input_nodes if "tensor_meta" in source.meta
    }
    if types & {torch.uint8, torch.float64}:
        return False
    match short(node.target):
        case "_to_copy":
            return node.kwargs.get("dtype") in (torch.half, torch.float)
        case "avg_pool2d":  # neither a ceiling mode nor a divisor
            return not any(node.args[4:5] + node.args[6:])
        case "max_pool2d_with_indices" | "max_pool3d_with_indices":  # nor a dilation
            return len(node.args) <= 4
        case "cat" | "convolution" | "grid_sampler_2d" | "linear" | "matmul":
            return len(types) == 1
    return True
