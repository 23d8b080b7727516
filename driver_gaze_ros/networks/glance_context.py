"""glance's context expert: how motion and the road ahead move gaze from its usual place."""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from driver_gaze_ros.networks import context_features
from driver_gaze_ros.networks.base import Network, log_normalise
from driver_gaze_ros.networks.header import Inputs
from driver_gaze_ros.networks.mean_prior import HALF_SPAN_DEG, MeanPrior, look_up

_BOUND = 5.0  # nats, so that this expert's tail cannot outvote the scene's peak
_LEAST_RATIO = 0.05  # to the mean map, which keeps the logarithm finite
_MIRROR_SHARE = 0.35  # under a half, because traffic keeps to one side
_FEATURE_NOISE = 0.5  # in training: three hours of driving hold few turns, and are soon memorised


class GlanceContext(Network):
    """Perceptrons place Gaussians about straight ahead. Run alone, as on a drive without video,
    it gives the mean map times their bounded ratio to it."""

    across_deg: Tensor
    down_deg: Tensor

    def __init__(
        self,
        grid: Sequence[int] = (96, 54),
        members: int = 4,
        width: int = 128,
        gaussians: int = 16,
    ) -> None:
        super().__init__()
        self.usual = MeanPrior(grid)
        sizes = {"members": members, "width": width, "gaussians": gaussians}
        self.settings = self.usual.settings | sizes
        self.inputs = Inputs(motion=True, road=True, bearings_grid=self.usual.inputs.bearings_grid)
        example = self.example_inputs()
        del example["bearings"]
        features = sum(kind.shape[1] for kind in context_features.read(**example))
        self.members = nn.ModuleList(_Member(features, width, gaussians) for _ in range(members))
        for name, half in zip(("across_deg", "down_deg"), HALF_SPAN_DEG, strict=True):
            self.register_buffer(name, torch.arange(-half, half + 1.0), persistent=False)

    def calibrate(self, batches: Iterable[Mapping[str, Tensor]]) -> None:
        self.usual.calibrate(batches)

    def forward(self, bearings: Tensor, **context: Tensor) -> Tensor:
        return log_normalise(look_up(self.usual.log_map + self._by_direction(**context), bearings))

    def bracket(self, bearings: Tensor, **context: Tensor) -> Tensor:
        """log p(context) − log p(mean map) as (batch, rows, columns); 0 without a fix."""
        return look_up(self._by_direction(**context), bearings)

    def _by_direction(self, motion: Tensor, road: Tensor, junctions: Tensor) -> Tensor:
        weight, across, down, wide, tall = self._gaussians(motion, road, junctions).unbind(1)
        columns = _gaussian(self.across_deg, across, wide)
        rows = weight[..., None] * _gaussian(self.down_deg, down, tall)
        ratio = (rows.transpose(1, 2) @ columns) / self.usual.log_map.exp()
        has_fix = motion[:, -1:, :1]
        return has_fix * _BOUND * torch.tanh(torch.log(ratio + _LEAST_RATIO) / _BOUND)

    def _gaussians(self, motion: Tensor, road: Tensor, junctions: Tensor) -> Tensor:
        """All members' Gaussians together. In training each has a share of the batch to itself,
        so that their errors differ and partly cancel."""
        if not self.training:
            even, odd = context_features.read(motion, road, junctions)
            pooled = torch.cat([member(even, odd) for member in self.members], 2)
            return torch.cat([pooled[:, :1] / len(self.members), pooled[:, 1:]], 1)
        evens, odds = (
            (kind + _FEATURE_NOISE * torch.randn_like(kind)).tensor_split(len(self.members))
            for kind in context_features.read(motion, road, _thinned(junctions))
        )
        return torch.cat(
            [member(*own) for member, *own in zip(self.members, evens, odds, strict=True)]
        )


class _Member(nn.Module):
    def __init__(self, features: int, width: int, gaussians: int) -> None:
        super().__init__()
        # A fan from left to right, with the broad and light ones at its ends.
        side = torch.linspace(-1, 1, gaussians)
        spread = 1.2 * side.abs()
        self.fan = nn.Parameter(torch.stack([-spread, 2 * side**3, 0 * side, spread, spread / 2]))
        self.perceptron = nn.Sequential(
            *(nn.Linear(features, width), nn.SiLU(), nn.Dropout(0.1)),
            *(nn.Linear(width, width), nn.SiLU(), nn.Dropout(0.1)),
            last := nn.Linear(width, self.fan.numel(), bias=False),
        )
        last.weight.data *= 0.1

    def forward(self, even: Tensor, odd: Tensor) -> Tensor:
        """(batch, 5, gaussians): weight, then centre and deviation in degrees, across and down.

        The answer is blended with its mirror image in a mirrored world, so that each left bend
        teaches a right one too.
        """
        worlds = torch.stack([torch.cat([even, odd], 1), torch.cat([even, -odd], 1)])
        seen, mirrored = self.perceptron(worlds).unflatten(2, self.fan.shape)
        mirrored = mirrored.flip(2) * seen.new_tensor([1, -1, 1, 1, 1])[:, None]
        placed = self.fan + torch.lerp(seen, mirrored, _MIRROR_SHARE)
        weight, across, down, wide, tall = placed.unbind(1)
        # No narrower than the blur of the truth.
        deviations = 2.9 + 1.7 * wide.clamp(max=5).exp(), 2.6 + 1.1 * tall.clamp(max=5).exp()
        return torch.stack([weight.softmax(1), 6 * across, 3 * down, *deviations], 1)


def _thinned(junctions: Tensor) -> Tensor:
    """Drop up to all of the junctions from half of the samples: maps differ in what they count."""
    dropped_share = (2 * torch.rand_like(junctions[:, :1, :1]) - 1).clamp(min=0)
    return junctions * (torch.rand_like(junctions[..., :1]) >= dropped_share)


def _gaussian(at: Tensor, centre: Tensor, sigma: Tensor) -> Tensor:
    # Far tails are held up, because CPUs multiply subnormal floats slowly.
    squared = ((at - centre[..., None]) / sigma[..., None]).square().clamp(max=50)
    return torch.exp(-squared / 2) / (math.sqrt(math.tau) * sigma[..., None])
