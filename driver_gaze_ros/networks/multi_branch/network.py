"""The Multi-branch network: the sum of any of its three branches."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from driver_gaze_ros.networks.base import Losses, Network, crop_square, replace_modules
from driver_gaze_ros.networks.multi_branch.branch import C3D, Branch, Settings
from driver_gaze_ros.networks.multi_branch.winograd import WinogradC3D

_FLOOR = 1e-3  # of a map's mean: ReLU gives exact zeros, under which KLD has no bound
_MIN_GAZE_IN_CROP = 0.01  # crops with less of the ground truth than this are left out of the loss


class MultiBranch(Network):
    """Takes the fields of `Settings` as its arguments. Its parts are named as the branches are."""

    settings_class = Settings

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.config = config = Settings(**settings)
        self.settings = asdict(config)
        self.inputs = config.inputs
        self.by_input: dict[str, Branch] = {}
        for name, source in config.sources.items():
            (*_, side_px, channels), _ = self.inputs.shapes()[source]
            self.by_input[source] = Branch(name, side_px, channels, config)
            self.add_module(name, self.by_input[source])

    def load_backbone(self, weights: Mapping[str, Tensor]) -> None:
        if not self._rgb_branches():
            super().load_backbone(weights)
        for branch in self._rgb_branches().values():
            branch.c3d.load_published(weights)

    def calibrate(self, batches: Iterable[Mapping[str, Tensor]]) -> None:
        branches, count = self._rgb_branches(), 0
        totals = dict.fromkeys(branches, torch.zeros((), dtype=torch.long))
        for batch in batches if branches else ():
            totals = {name: total + batch[name][:, -1].sum(0) for name, total in totals.items()}
            count += len(batch["truth"])
        for name, branch in branches.items():
            branch.mean_frame[0] = totals[name].permute(2, 0, 1) / count

    def optimised_for_inference(self, device: str) -> Network:
        side_px = self.config.coarse_px
        for branch in self.by_input.values():
            branch.move_head_before_upsampling()
        if device == "cpu":
            grid = self.config.clip_length, side_px, side_px
            replace_modules(self, C3D, lambda c3d: WinogradC3D(c3d, grid))
        return super().optimised_for_inference(device)

    def forward(self, **inputs: Tensor) -> Tensor:
        """The uint8 tensors of `inputs` → log density (batch, rows, columns)."""
        maps = [
            branch(inputs[name], inputs["clip" if name == "video" else name][:, -1])
            for name, branch in self.by_input.items()
        ]
        # The paper's last ReLU would change nothing, since every branch ends in one.
        summed = F.avg_pool2d(torch.stack(maps).float().sum(0), self.config.output_stride)
        # The authors' predictions have no floor.
        return _log_density(summed, 0 if self.config.original and not self.training else _FLOOR)

    def training_pass(self, truth: Tensor, **inputs: Tensor) -> tuple[Tensor, Losses]:
        """Adds the KLD of each branch's crop stream, on one random crop of each sample."""
        size_px = self.config.coarse_px
        fraction = size_px / self.config.clip_px
        centres = (1 - fraction) * (2 * torch.rand(len(truth), 2, device=truth.device) - 1)
        truth_crop = crop_square(truth[:, None], centres, fraction, size_px)[:, 0]
        with_gaze = truth_crop.mean((1, 2)) * fraction**2 > _MIN_GAZE_IN_CROP * truth.mean((1, 2))
        target = F.normalize(truth_crop.flatten(1), p=1).view_as(truth_crop)
        target = target * with_gaze[:, None, None]
        losses = {
            f"crop_kld/{name}": F.kl_div(
                _log_density(branch.crop(inputs[name], centres, fraction)),
                target,
                reduction="batchmean",
            )
            for name, branch in self.by_input.items()
        }
        return self(**inputs), losses

    def _rgb_branches(self) -> dict[str, Branch]:
        """The branches that have a mean frame, and the three channels that C3D was trained on."""
        return {name: branch for name, branch in self.by_input.items() if name != "classes"}


def _log_density(maps: Tensor, floor: float = _FLOOR) -> Tensor:
    """Non-negative maps (batch, 1, rows, columns) → log density (batch, rows, columns)."""
    maps = maps[:, 0].float()
    maps = maps + floor * maps.mean((1, 2), keepdim=True) + 1e-12
    return (maps / maps.sum((1, 2), keepdim=True)).log()
