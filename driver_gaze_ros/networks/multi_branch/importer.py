"""The Multi-branch authors' weights, from Keras 1 on Theano. Only tensors are read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
import torch
from safetensors.numpy import load_file

from driver_gaze_ros.core.context import Pixels
from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.core.files import share_dir
from driver_gaze_ros.networks.multi_branch.branch import BRANCHES, GREY_LEVELS, Branch
from driver_gaze_ros.networks.multi_branch.network import MultiBranch

# A branch is known by this kernel: the names of its C3D layers are the same in all three.
_BRANCH_OF = {
    "image_refine_conv1_W": "image",
    "optical_flow_refine_conv1_W": "flow",
    "segmentation_refine_conv1_W": "segmentation",
}
_EXPECTED = "Expected the authors' whole network or one branch of it, as Keras 1 saved it."

Datasets = dict[str, h5py.Dataset]  # by name: each layer's kernel and bias, in the layers' order


def import_network(
    path: Path,
    branches: Sequence[str] = (),
    *,
    bgr: bool = False,
    mean_frame: Pixels | None = None,
    **settings: Any,
) -> MultiBranch:
    """The network of these branches, or else of the file's first, which is the image branch.

    `bgr` says that the weights were trained on that order of colours. `mean_frame` is RGB, of any
    size. `settings` are for a network of another size than the published one.
    """
    if not path.is_file():
        raise ModelError(f"There are no weights at {path}. Check the path.")
    try:
        with h5py.File(path, "r") as file:
            found = _find_branches(file, path)
            if missing := [name for name in branches if name not in found]:
                raise ModelError(f"{path} has no {missing[0]} branch, only: {', '.join(found)}.")
            chosen = [name for name in found if name in branches] or list(found)[:1]
            network = MultiBranch(branches=chosen, original=True, **settings)
            for name, branch in zip(chosen, network.by_input.values(), strict=True):
                _load_branch(branch, found[name], path)
                _adapt_to_inputs(branch, name, bgr)
    except (OSError, KeyError) as error:
        raise ModelError(
            f"{path} is not a whole HDF5 file of Keras weights ({error}). Download it again."
        ) from error
    if "image" in chosen:
        _set_mean_frame(network.by_input["clip"], mean_frame)
    return network.eval()


def _find_branches(file: h5py.File, path: Path) -> dict[str, Datasets]:
    """The whole network has one group for each branch. A lone branch has one for each layer."""
    root = file.get("model_weights", file)  # `Model.save` nests what `save_weights` writes
    groups = [
        {name: root[layer][name] for name in _names(root[layer], "weight_names")}
        for layer in _names(root, "layer_names")
    ]
    if not any(name in _BRANCH_OF for group in groups for name in group):
        raise ModelError(
            f"{path} holds no branch of Multi-branch. {_EXPECTED} Their w_up2_conv4_new.h5 is "
            "neither: it only initialises C3D."
        )
    if not any(layer.endswith("_saliency_branch") for layer in _names(root, "layer_names")):
        groups = [{name: dataset for group in groups for name, dataset in group.items()}]
    found = {_BRANCH_OF[name]: group for group in groups for name in group if name in _BRANCH_OF}
    return {name: found[name] for name in BRANCHES if name in found}


def _names(group: h5py.Group, attribute: str) -> list[str]:
    return np.ravel(group.attrs.get(attribute, ())).astype(str).tolist()


@torch.no_grad()
def _load_branch(branch: Branch, datasets: Datasets, path: Path) -> None:
    parts = branch.c3d, branch.coarse_head, branch.refine, branch.refine_head, branch.crop_head
    parameters = [parameter for part in parts for parameter in part.parameters()]
    if len(datasets) != len(parameters):
        raise ModelError(
            f"{path} has a branch of {len(datasets)} tensors, not {len(parameters)}. {_EXPECTED}"
        )
    for (name, dataset), parameter in zip(datasets.items(), parameters, strict=True):
        values = _read(dataset, tuple(parameter.shape), f"{name} in {path}", path)
        # Theano convolves where PyTorch correlates, so kernels are reversed, in time too.
        parameter.copy_(values.flip(list(range(2, values.ndim))))


def _read(dataset: h5py.Dataset, shape: tuple[int, ...], what: str, path: Path) -> torch.Tensor:
    found = getattr(dataset, "shape", None)
    if found != shape or dataset.dtype.kind != "f":
        raise ModelError(f"{what} is {found}, where floats of {shape} belong. {_EXPECTED}")
    if dataset.external or dataset.is_virtual or not path.samefile(dataset.file.filename):
        raise ModelError(f"{what} refers to another file. {_EXPECTED}")
    values = torch.from_numpy(dataset[()].astype(np.float32))
    if not values.isfinite().all():
        raise ModelError(f"{what} holds NaN or infinite values. Download it again.")
    return values


@torch.no_grad()
def _adapt_to_inputs(branch: Branch, name: str, bgr: bool) -> None:
    """Our branch takes RGB, or probabilities in 0–255, and divides them by `GREY_LEVELS`."""
    coarse, refine = branch.get_parameter("c3d.0.weight"), branch.get_parameter("refine.0.weight")
    for kernel in (coarse, refine[:, 1:]):  # the refine stream's first channel is the coarse map
        kernel *= GREY_LEVELS / 255 if name == "segmentation" else GREY_LEVELS
        if bgr and name != "segmentation":
            kernel.copy_(kernel.flip(1))


def _set_mean_frame(branch: Branch, rgb: Pixels | None) -> None:
    """The mean of their training frames is not among their weights, so we ship an estimate."""
    if rgb is None:
        rgb = load_file(share_dir() / "models" / "multi_branch_mean.safetensors")["levels"]
    resized = cv2.resize(rgb.astype(np.float32), (branch.refine_px, branch.refine_px))
    branch.mean_frame[0] = torch.from_numpy(resized).permute(2, 0, 1)
