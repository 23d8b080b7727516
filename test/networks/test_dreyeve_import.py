"""The Multi-branch authors' files, with made-up weights, against what their code computes."""

import json
import math
import zlib
from copy import deepcopy
from functools import partial

import cv2
import h5py
import numpy as np
import pytest
import torch
from reduced import ATTENTION, MULTI_BRANCH, noise_for
from typer.testing import CliRunner

from driver_gaze_ros import Predictor
from driver_gaze_ros.cli.main import app
from driver_gaze_ros.cli.sharpen import sharpen
from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.inference.preprocessor import Preprocessor
from driver_gaze_ros.networks.checkpoint import load_checkpoint, save_checkpoint
from driver_gaze_ros.networks.header import read_header
from driver_gaze_ros.networks.multi_branch import importer
from driver_gaze_ros.networks.multi_branch.branch import GREY_LEVELS
from driver_gaze_ros.networks.multi_branch.importer import import_network
from driver_gaze_ros.networks.reinforced import ReinforcedAttention

THEIR_NAMES = {"image": "image", "flow": "optical_flow", "segmentation": "segmentation"}
SMALL = {key: value for key, value in MULTI_BRANCH.items() if key != "clip_rate_hz"}
SMALL |= {"coarse_px": 16, "refine_px": 64}


def random_for(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def made_up(name, shape):
    noise = random_for(name).standard_normal(shape)
    if len(shape) == 1:
        return 0.1 * noise
    kernel = noise * math.sqrt(2 / math.prod(shape[1:]))
    if shape[0] == 1:
        kernel -= kernel.mean((2, 3), keepdims=True)
    if shape[1] in (3, 4):
        kernel[:, -3:] /= 64
    return kernel


def save_keras(path, groups):
    """`groups` holds each layer's datasets' shapes, by name and in order."""
    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = np.array(list(groups), "S")
        for layer, shapes in groups.items():
            group = file.create_group(layer)
            group.attrs["weight_names"] = np.array(list(shapes), "S") if shapes else np.empty(0)
            for name, shape in shapes.items():
                group[name] = made_up(f"{layer}/{name}", shape).astype(np.float32)
    return path


def small_branch(name):
    channels = 19 if name == "segmentation" else 3
    widths = [channels, 4, 8, 16, 16, 32, 32]
    kernels = {f"conv{n}": (widths[n], widths[n - 1], 3, 3, 3) for n in range(1, 7)}
    kernels["convolution2d_7"] = (1, 32, 3, 3)
    widths = [channels + 1, 8, 4, 2, 1]
    kernels |= {f"{name}_refine_conv{n}": (widths[n], widths[n - 1], 3, 3) for n in range(1, 5)}
    kernels[f"{name}_crop_final_conv"] = (1, 32, 3, 3)
    pairs = ({f"{layer}_W": shape, f"{layer}_b": shape[:1]} for layer, shape in kernels.items())
    return {name: shape for pair in pairs for name, shape in pair.items()}


@pytest.fixture
def small_file(tmp_path):
    branches = {f"{name}_saliency_branch": small_branch(name) for name in THEIR_NAMES.values()}
    return save_keras(tmp_path / "whole.h5", {"image_fullframe": {}} | branches)


def import_small(path, *branches, **options):
    return import_network(path, branches, **SMALL | options).requires_grad_(False)


@pytest.fixture(scope="module")
def oracle_files(data, tmp_path_factory):
    layouts = json.loads((data / "oracle" / "multi_branch_layout.json").read_text())
    folder = tmp_path_factory.mktemp("keras")
    for name in ("whole", "branch"):
        groups = {layer: group["datasets"] for layer, group in layouts[name]["groups"].items()}
        save_keras(folder / name, groups)
    return folder


def oracle_inputs(name, side):
    def picture(name, channels=3):
        return random_for(name).randint(0, 256, (side, side, channels)).astype(np.uint8)

    if name == "mean":
        return picture(name)
    frames = [picture(f"{name}{step}", 19 if name == "classes" else 3) for step in range(16)]
    return torch.from_numpy(np.stack(frames))[None]


@torch.no_grad()
def stages_of(network, inputs):
    """The arrays that the oracle names, from one pass."""
    seen, stages = {}, {}
    for name in network.config.branches:
        for part in ("", ".c3d", ".c3d.2", ".upsample", ".coarse_head", ".upsample_coarse"):
            network.get_submodule(name + part).register_forward_hook(
                lambda _, given, result, key=name + part: seen.update({key: (given, result[0])})
            )
    density = network(**inputs)[0].exp()
    for name in network.config.branches:
        clip = seen[f"{name}.c3d"][0][0][0, 0, :3] * GREY_LEVELS
        features = seen[f"{name}.upsample"][1]
        stages[THEIR_NAMES[name]] = {
            "clip": clip / 255 if name == "segmentation" else clip,
            "pool1": seen[f"{name}.c3d.2"][1][:4, 0],
            "pool4": seen[f"{name}.c3d"][1][:4],
            "enlarged8": features[:4],
            "coarse": seen[f"{name}.coarse_head"][1][0],
            "enlarged4": seen[f"{name}.upsample_coarse"][1][0],
            "fine": seen[name][1][0],
            "crop": getattr(network, name).crop_head(features)[0],
        }
    stages[""] = {key: sum(each[key] for each in stages.values()) for key in ("fine", "crop")}
    for each in stages.values():
        fine = each["fine"]
        each["fine_pooled"] = torch.nn.functional.avg_pool2d(fine[None], 4)[0]
        each["fine_edges"] = torch.stack([fine[0], fine[-1], fine[:, 0], fine[:, -1]])
    return stages, density


@pytest.mark.parametrize(("file", "side"), [("branch", 128), ("whole", 128), ("whole", 448)])
def test_every_array_is_that_of_the_authors_code(data, oracle_files, file, side):
    network = import_network(
        oracle_files / file,
        list(THEIR_NAMES) if file == "whole" else (),
        mean_frame=oracle_inputs("mean", side),
        **{"refine_px": side, "clip_px": side, "classes_px": side, "coarse_px": side // 4},
    )
    sources = {"clip": "video", "flow": "flow", "classes": "classes"}
    inputs = {name: oracle_inputs(sources[name], side) for name in network.inputs.shapes()}
    stages, density = stages_of(network, inputs)

    with np.load(data / "oracle" / "multi_branch.npz") as oracle:
        arrays = {key: oracle[key] for key in oracle if key.startswith(f"{file}{side}/")}
    assert len(arrays) >= 6
    for key, expected in arrays.items():
        branch, _, stage = key.partition("/")[2].rpartition("/")
        error = np.abs(stages[branch][stage].numpy() - expected).max() / np.abs(expected).max()
        assert error < 1e-4, key
    pooled = stages[""]["fine_pooled"]
    torch.testing.assert_close(density, pooled / pooled.sum(), rtol=1e-4, atol=1e-9)


def test_the_estimated_mean_frame_is_near_the_mean_of_their_training_runs(data, small_file):
    runs = [cv2.imread(str(data / "dreyeve/mean_frames" / f"{n:02d}.jpg")) for n in range(1, 38)]
    expected = cv2.resize(np.mean(runs, 0)[..., ::-1], (448, 448))
    estimate = import_small(small_file, refine_px=448).image.mean_frame[0].permute(1, 2, 0)
    assert np.abs(estimate.numpy() - expected).mean() < 1


def test_frames_are_resized_as_theirs_were(small_file):
    inputs = import_small(small_file).inputs
    bgr = np.random.default_rng(0).integers(256, size=(360, 640, 3), dtype=np.uint8)
    sample = Preprocessor(inputs).add_frame(Frame(1, bgr, cv2.COLOR_BGR2RGB)).sample()
    assert list(sample) == ["clip"]
    assert np.array_equal(sample["clip"], [cv2.resize(bgr, (64, 64))[..., ::-1]] * 4)
    assert inputs.decode_size is None


def test_bgr_weights_see_the_colours_swapped(small_file):
    mean = np.random.default_rng(0).integers(256, size=(9, 16, 3), dtype=np.uint8)
    as_rgb = import_small(small_file, "image", "flow", mean_frame=mean[..., ::-1])
    as_bgr = import_small(small_file, "image", "flow", mean_frame=mean, bgr=True)
    inputs = noise_for(as_rgb)
    swapped = {name: values.flip(-1) for name, values in inputs.items()}
    torch.testing.assert_close(as_bgr(**inputs).exp(), as_rgb(**swapped).exp())
    assert not torch.allclose(as_bgr(**inputs).exp(), as_rgb(**inputs).exp(), rtol=0.01)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_inference_optimised_model_keeps_its_density(small_file, device):
    network = import_small(small_file, *THEIR_NAMES)
    inputs = noise_for(network, 1)
    expected = network(**inputs).exp()
    actual = deepcopy(network).optimised_for_inference(device)(**inputs).exp()
    assert (actual - expected).abs().max() < 1e-4 * expected.max()


def test_the_command_imports_the_image_branch_unless_asked(small_file, tmp_path, monkeypatch):
    monkeypatch.setattr(importer, "import_network", partial(import_network, **SMALL))
    cv2.imwrite(str(tmp_path / "mean.png"), np.full((9, 16, 3), (10, 20, 30), np.uint8))
    lone = save_keras(tmp_path / "lone.h5", {"all_layers": small_branch("optical_flow")})
    for arguments, branches in (
        ([small_file, "--branch", "all"], list(THEIR_NAMES)),
        ([lone], ["flow"]),
        ([small_file, "--mean-frame", tmp_path / "mean.png"], ["image"]),
    ):
        command = ["import-dreyeve", *arguments, "-o", tmp_path / "out", "--force"]
        result = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
        assert read_header(tmp_path / "out").settings["branches"] == branches
        assert ("only approach" in result.output) == (branches != ["image"])
    mean_rgb = load_checkpoint(tmp_path / "out").image.mean_frame.mean((0, 2, 3))
    assert mean_rgb.tolist() == pytest.approx([30, 20, 10])


def test_reinforced_attention_of_any_clip_sharpens_it(small_file, town, tmp_path):
    save_checkpoint(import_small(small_file), tmp_path / "base", {})
    save_checkpoint(ReinforcedAttention(**ATTENTION), tmp_path / "agent", {})
    sharpen(str(tmp_path / "base"), str(tmp_path / "agent"), tmp_path / "both")
    base, agent, both = (
        Predictor(tmp_path / name, backend="eager", device="cpu").predict(town.drive.render(0))
        for name in ("base", "agent", "both")
    )
    assert both.glimpses == pytest.approx(agent.glimpses)
    assert base.density.std() > 0.1 * base.density.mean()
    gain = (both.density / base.density)[base.density > 1e-6]
    assert 5 < gain.max() / gain.min() <= 11.01  # from the mask's floor to its peak


def replace_kernel(file, shape=(8, 4, 3, 3, 3), **options):
    del file["image_saliency_branch/conv2_W"]
    file.create_dataset("image_saliency_branch/conv2_W", shape, "f", **options)


def shorten(file):
    attributes = file["image_saliency_branch"].attrs
    attributes["weight_names"] = attributes["weight_names"][:-2]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.attrs.pop("layer_names"), "holds no branch .* only initialises C3D"),
        (lambda file: file["image_saliency_branch"].pop("conv2_b"), "not a whole HDF5 file"),
        (shorten, "22 tensors, not 24"),
        (partial(replace_kernel, shape=(3, 3, 3, 4, 8)), r"conv2_W .* of \(8, 4, 3, 3, 3\) belong"),
        (partial(replace_kernel, fillvalue=np.nan), "NaN"),
        (partial(replace_kernel, external="other.raw"), "refers to another file"),
    ],
)
def test_a_damaged_file_is_explained(small_file, damage, message):
    with h5py.File(small_file, "r+") as file:
        damage(file)
    with pytest.raises(ModelError, match=message):
        import_small(small_file)


def test_another_file_is_explained(small_file, tmp_path):
    lone = save_keras(tmp_path / "lone.h5", {"all_layers": small_branch("image")})
    with pytest.raises(ModelError, match="no flow branch, only: image"):
        import_small(lone, "flow")
    for content in (small_file.read_bytes()[:50_000], b"<html>Download anyway</html>"):
        small_file.write_bytes(content)
        with pytest.raises(ModelError, match="Download it again"):
            import_small(small_file)
