"""glance's context expert: how motion and the road ahead move gaze from its usual place."""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from driver_gaze_ros.networks.base import Network, full_precision, log_normalise
from driver_gaze_ros.networks.glance import context_features
from driver_gaze_ros.networks.glance.mean_prior import HALF_SPAN_DEG, MeanPrior, look_up
from driver_gaze_ros.networks.header import Inputs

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
        self.read = context_features.Reader()
        example = self.example_inputs()
        del example["bearings"]
        features = sum(kind.shape[1] for kind in self.read(**example))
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
        weight, across, down, wide, tall = self._gaussians(motion, road, junctions)
        columns = _gaussian(self.across_deg, across, wide)
        rows = weight[..., None] * _gaussian(self.down_deg, down, tall)
        with full_precision(rows):  # the tails are too small for half precision
            ratio = (rows.transpose(1, 2) @ columns) / self.usual.log_map.exp()
        has_fix = motion[:, -1:, :1]
        return has_fix * _BOUND * torch.tanh(torch.log(ratio + _LEAST_RATIO) / _BOUND)

    def _gaussians(self, motion: Tensor, road: Tensor, junctions: Tensor) -> list[Tensor]:
        """All members' Gaussians together. In training each has a share of the batch to itself,
        so that their errors differ and partly cancel."""
        fans = torch.stack([member.get_parameter("fan") for member in self.members])
        if not self.training:
            worlds = _both_worlds(*self.read(motion, road, junctions))
            answers = torch.stack([member(worlds) for member in self.members], 2)
            weight, *shape = (each.flatten(1) for each in _place(fans, answers))
            return [weight / len(self.members), *shape]
        even, odd = (
            kind + _FEATURE_NOISE * torch.randn_like(kind)
            for kind in self.read(motion, road, _thinned(junctions))
        )
        shares = _both_worlds(even, odd).tensor_split(len(self.members), 1)
        placed = [
            _place(fan, member(share))
            for fan, member, share in zip(fans, self.members, shares, strict=True)
        ]
        return [torch.cat(each) for each in zip(*placed, strict=True)]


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

    def forward(self, worlds: Tensor) -> Tensor:
        """(2, batch, features) → (2, batch, 5, gaussians): changes to the fan."""
        return self.perceptron(worlds).unflatten(2, self.fan.shape)


def _both_worlds(even: Tensor, odd: Tensor) -> Tensor:
    """(2, batch, features): as they are, and in a mirror."""
    return torch.stack([torch.cat([even, odd], 1), torch.cat([even, -odd], 1)])


def _place(fan: Tensor, answers: Tensor) -> list[Tensor]:
    """Each Gaussian's weight, then its centre and deviation in degrees, across and down.

    The answer is blended with its mirror image in the mirrored world, so that each left bend
    teaches a right one too.
    """
    seen, mirrored = answers.float().unbind()
    weight, across, *others = mirrored.flip(-1).split(1, -2)
    placed = fan + seen + _MIRROR_SHARE * (torch.cat([weight, -across, *others], -2) - seen)
    weight, across, down, wide, tall = placed.unbind(-2)
    # No narrower than the blur of the truth.
    deviations = 2.9 + 1.7 * wide.clamp(max=5).exp(), 2.6 + 1.1 * tall.clamp(max=5).exp()
    return [weight.softmax(-1), 6 * across, 3 * down, *deviations]


def _thinned(junctions: Tensor) -> Tensor:
    """Drop up to all of the junctions from half of the samples: maps differ in what they count."""
    dropped_share = (2 * torch.rand_like(junctions[:, :1, :1]) - 1).clamp(min=0)
    return junctions * (torch.rand_like(junctions[..., :1]) >= dropped_share)


def _gaussian(at: Tensor, centre: Tensor, sigma: Tensor) -> Tensor:
    # Far tails are held up, because CPUs multiply subnormal floats slowly.
    squared = ((at - centre[..., None]) / sigma[..., None]).square().clamp(max=50)
    return torch.exp(-squared / 2) / (math.sqrt(math.tau) * sigma[..., None])
