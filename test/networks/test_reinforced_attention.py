import math

import pytest
import torch
from reduced import ATTENTION, MULTI_BRANCH, noise_for

from driver_gaze_ros.cli.sharpen import sharpen
from driver_gaze_ros.core.errors import OutputError
from driver_gaze_ros.networks.base import cell_centres, crop_square, distance, gaze_point
from driver_gaze_ros.networks.checkpoint import save_checkpoint
from driver_gaze_ros.networks.multi_branch import MultiBranch
from driver_gaze_ros.networks.reinforced import ReinforcedAttention, Sharpened, log_mask


def reduced(**settings):
    torch.manual_seed(0)
    return ReinforcedAttention(**ATTENTION | settings)


@torch.inference_mode()
def test_the_defaults_are_the_papers():
    network, seen = ReinforcedAttention(), []
    network.eye.encoder.register_forward_hook(lambda _, i, o: seen.append(i[0].shape + o.shape))
    inputs = network.example_inputs()
    assert network.rollout(**inputs).states.shape == (1, 16, 256)
    assert inputs["video"].shape == (1, 16, 256, 256, 3)
    assert seen == [(1, 3, 64, 64, 1, 2048)] * 16


def test_a_crop_has_the_exact_pixels_and_zeros_beyond_the_frame():
    image = torch.rand(1, 3, 16, 16)
    inside, corner = (
        crop_square(image, torch.tensor([at]), 0.25, 4) for at in ([0.5, -0.25], [1, 1.0])
    )
    assert torch.allclose(inside, image[..., 4:8, 10:14])
    assert torch.allclose(corner, torch.nn.functional.pad(image[..., 14:, 14:], (0, 2, 0, 2)))


def test_the_gaze_point_is_the_mean_of_equal_peaks():
    truth = torch.zeros(1, 4, 8)
    truth[0, 0, 1], truth[0, 2, 7], truth[0, 3, 0] = 1, 1, 0.5
    assert gaze_point(truth).tolist() == [[0.125, -0.25]]


def test_it_explores_only_while_it_trains():
    network = reduced()
    inputs, truth = noise_for(network), torch.rand(2, 9, 16)
    first, second = (network.outputs(**inputs) for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert first["glimpses"][0, 0].tolist() == pytest.approx([0, 0, 1 / 3])
    assert len({network.training_pass(truth, **inputs)[1]["l2"].item() for _ in range(2)}) == 2


def test_a_course_of_359_degrees_is_next_to_one_of_1():
    encoder = reduced().travel

    def encode(*courses_deg):
        return encoder(torch.tensor([[[1, 8, math.radians(90 - c)] for c in courses_deg]]))

    assert torch.allclose(encode(357, 359, 1), encode(178, 180, 182), atol=1e-4)
    assert not torch.allclose(encode(357, 359, 1), encode(1, 359, 357), atol=1e-2)


@pytest.mark.parametrize("full_frame", [False, True])
@pytest.mark.parametrize(
    ("speed", "course"), [(s, c) for s in (False, True) for c in (False, True)]
)
def test_an_ablation_ignores_only_the_input_that_it_lacks(full_frame, speed, course):
    network = reduced(full_frame=full_frame, speed=speed, course=course)
    inputs = noise_for(network)
    assert network.inputs.needs_context == ("travel" in inputs) == (speed or course)
    point = network.outputs(**inputs)["point"]

    def depends_on(name, place):
        changed = {key: values.clone() for key, values in inputs.items()}
        changed.get(name, torch.zeros(2, 4, 3))[place] += 100
        return not torch.equal(network.outputs(**changed)["point"], point)

    assert (depends_on("travel", (0, -1, 1)), depends_on("travel", (0, -1, 2))) == (speed, course)
    assert depends_on("video", (0, -1, 0, 0)) == full_frame
    sum(network.training_pass(torch.rand(2, 9, 16), **inputs)[1].values()).backward()
    assert all(weights.grad is not None for weights in network.parameters())  # as torchrun needs


def two_step_task(count):
    """The middle tells which side to look at. Only that side tells if gaze is up or down."""
    side, *heights = torch.randint(2, (3, count))
    video = torch.zeros(count, 2, 48, 48, 3, dtype=torch.uint8)
    video[:, :, 16:32, 16:32, 2] = 255 * side.view(-1, 1, 1, 1)
    for columns, down in zip((slice(0, 15), slice(33, 48)), heights, strict=True):
        video[:, :, :, columns, :2] = 255 * torch.eye(2, dtype=torch.uint8)[down, None, None, None]
    truth = torch.eye(2)[torch.where(side == 1, *heights[::-1])][..., None]
    return truth, video


def test_reinforce_alone_teaches_the_sampler_where_to_look():
    def trained(without):
        network = reduced(clip_length=2, speed=False, course=False, exploration=0.3)
        optimiser = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
        for _ in range(200):
            truth, video = two_step_task(32)
            losses = network.training_pass(truth, video=video)[1]
            optimiser.zero_grad()
            sum(loss for name, loss in losses.items() if name != without).backward()
            optimiser.step()
        truth, video = two_step_task(500)
        outputs = network.outputs(video=video)
        l2 = distance(outputs["point"], truth).mean().item()
        print(f"without {without}: L2 {l2:.3f}")
        return l2, outputs["glimpses"][:, 1, 0], video[:, 0, 24, 24, 2] > 0, network.sampler[0]

    l2, across, is_right, sampler = trained(without=None)
    assert l2 < 0.15  # guessing gives 0.5
    assert across[is_right].min() > 0.2 > -0.2 > across[~is_right].max()
    assert sampler.weight.grad.any()
    l2, _, _, sampler = trained(without="reinforce")
    assert l2 > 0.3
    assert sampler.weight.grad is None


def test_the_mask_is_a_gaussian_over_a_floor():
    point = torch.tensor([[0.3, -0.2]])
    bare = log_mask(point, 100, 200, 0.1, 0)[0]
    assert bare.isfinite().all()
    shares = (bare.exp() / bare.exp().sum())[..., None]
    variance = (shares * (cell_centres(100, 200, "cpu") - point) ** 2).sum((0, 1))
    assert variance.sqrt().tolist() == pytest.approx([0.1, 0.1], abs=1e-4)
    assert log_mask(point, 100, 200, 0.1, 0.05).exp().min().item() == pytest.approx(0.05)


SCOUT = {"width": 12, "heads": [1] * 4, "depths": [1] * 4, "frame_size": [64, 64]}


@pytest.mark.parametrize(
    ("architecture", "base"),
    [("multi_branch", MULTI_BRANCH), ("glance", {}), ("scout_plus", SCOUT), ("mean_prior", {})],
)
def test_any_model_can_be_sharpened(architecture, base):
    torch.manual_seed(0)
    network = Sharpened(architecture, base, ATTENTION, sigma=0.2, floor=0).eval()
    inputs = noise_for(network)
    outputs, plain = network.outputs(**inputs), network.base.outputs(**network.base.pick(inputs))
    assert set(outputs) == {*plain, "point", "glimpses"}
    offsets = cell_centres(*plain["log_density"].shape[1:], "cpu") - outputs["point"][0]
    product = plain["log_density"][0].exp() * torch.exp(-offsets.square().sum(2) / 0.08)
    assert torch.allclose(outputs["log_density"][0].exp(), product / product.sum(), atol=1e-6)


def test_a_sharpened_network_exports_as_one_graph():
    network = Sharpened("multi_branch", MULTI_BRANCH, ATTENTION).eval()
    inputs = noise_for(network, 1)
    exported = torch.export.export(network, (), network.example_inputs()).module()
    assert torch.allclose(exported(**inputs), network(**inputs), atol=1e-5)


@pytest.mark.parametrize("name", ["base", "attention"])
def test_sharpen_never_overwrites_its_inputs(tmp_path, name):
    save_checkpoint(MultiBranch(**MULTI_BRANCH), tmp_path / "base", {})
    save_checkpoint(reduced(), tmp_path / "attention", {})
    before = (tmp_path / name).read_bytes()
    (tmp_path / "link").symlink_to(name)
    with pytest.raises(OutputError, match="input"):
        sharpen(str(tmp_path / "base"), str(tmp_path / "attention"), tmp_path / "link", force=True)
    assert (tmp_path / name).read_bytes() == before


def test_parts_that_take_different_clips_are_refused():
    with pytest.raises(ValueError, match=r"4 frames of 48 pixels.*8 frames"):
        Sharpened("multi_branch", MULTI_BRANCH, ATTENTION | {"clip_length": 8})
