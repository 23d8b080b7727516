"""glance's context expert: how motion and the road ahead move gaze from its usual place."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from driver_gaze_ros.networks import context_features
from driver_gaze_ros.networks.base import Network, log_normalise
from driver_gaze_ros.networks.header import Inputs
from driver_gaze_ros.networks.mean_prior import HALF_SPAN_DEG, MeanPrior, look_up

_BOUND = 5.0  # nats, so that this expert's tail cannot outvote the scene's peak
_MIRROR_SHARE = 0.35  # under a half, because traffic keeps to one side
_FIELDS = 5  # of each Gaussian: weight, then centre and width, across and down


class GlanceContext(Network):
    """A perceptron places a few Gaussians about straight ahead. Run alone, as on a drive without
    video, it gives the mean map times their bounded ratio to it."""

    across_deg: Tensor
    down_deg: Tensor

    def __init__(
        self,
        grid: Sequence[int] = (96, 54),
        width: int = 160,
        gaussians: int = 16,
        noise: float = 0.5,
        road: bool = True,
        junctions: bool = True,
    ) -> None:
        super().__init__()
        self.usual = MeanPrior(grid)
        self.settings = self.usual.settings | {"width": width, "gaussians": gaussians}
        self.settings |= {"noise": noise, "road": road, "junctions": junctions}
        self.inputs = Inputs(motion=True, road=road, bearings_grid=self.usual.inputs.bearings_grid)
        example = self.example_inputs()
        del example["bearings"]
        self.perceptron = nn.Sequential(
            nn.Linear(sum(kind.shape[1] for kind in self._features(**example)), width),
            nn.SiLU(),
            nn.Dropout(0.15),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Dropout(0.15),
            last := nn.Linear(width, _FIELDS * gaussians, bias=False),
        )
        last.weight.data *= 0.1
        # A fan from left to right, with the broad and light ones at its ends.
        side = torch.linspace(-1, 1, gaussians)
        spread = 1.2 * side.abs()
        self.fan = nn.Parameter(torch.stack([-spread, 2 * side**3, 0 * side, spread, spread / 2]))
        for name, half in zip(("across_deg", "down_deg"), HALF_SPAN_DEG, strict=True):
            self.register_buffer(name, torch.arange(-half, half + 1.0), persistent=False)

    def calibrate(self, batches: Iterable[Mapping[str, Tensor]]) -> None:
        self.usual.calibrate(batches)

    def forward(self, bearings: Tensor, **context: Tensor) -> Tensor:
        return log_normalise(look_up(self.usual.log_map + self._by_direction(**context), bearings))

    def bracket(self, bearings: Tensor, **context: Tensor) -> Tensor:
        """log p(context) − log p(mean map) as (batch, rows, columns); 0 without a fix."""
        return look_up(self._by_direction(**context), bearings)

    def _by_direction(self, motion: Tensor, **road: Tensor) -> Tensor:
        weight, across, down, wide, tall = self._gaussians(motion, **road)[..., None].unbind(1)
        columns = _gaussian(self.across_deg, 6 * across, 2.9 + 1.7 * wide.exp())
        rows = _gaussian(self.down_deg, 3 * down, 2.6 + 1.1 * tall.exp())
        density = (weight.softmax(1) * rows).transpose(1, 2) @ columns
        ratio = torch.log(density / self.usual.log_map.exp() + 0.05)
        return motion[:, -1:, :1] * _BOUND * torch.tanh(ratio / _BOUND)

    def _gaussians(self, motion: Tensor, **road: Tensor) -> Tensor:
        """(batch, _FIELDS, gaussians). The answer is blended with its mirror image in a mirrored
        world, so that each left bend teaches a right one too."""
        if self.training and "junctions" in road:
            road["junctions"] = _thinned(road["junctions"])
        even, odd = self._features(motion, **road)
        if self.training:
            even, odd = (x + self.settings["noise"] * torch.randn_like(x) for x in (even, odd))
        both = torch.cat([torch.cat([even, odd], 1), torch.cat([even, -odd], 1)])
        seen, mirrored = self.perceptron(both).unflatten(1, self.fan.shape).chunk(2)
        flip_across = seen.new_tensor([1, -1, 1, 1, 1])[:, None]
        return self.fan + torch.lerp(seen, mirrored.flip(2) * flip_across, _MIRROR_SHARE)

    def _features(
        self, motion: Tensor, road: Tensor | None = None, junctions: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        groups = [context_features.motion_features(motion)]
        if road is not None:
            groups.append(context_features.road_features(road, motion[:, -1:, 1]))
            groups.append(context_features.bend_features(road))
        if junctions is not None and self.settings["junctions"]:
            groups.append(context_features.junction_features(junctions))
        even, odd = (torch.cat([x for group in groups for x in group[kind]], 1) for kind in (0, 1))
        return even, odd


def _thinned(junctions: Tensor) -> Tensor:
    """Drop up to all of the junctions from half of the samples: maps differ in what they count."""
    dropped_share = (2 * torch.rand_like(junctions[:, :1, :1]) - 1).clamp(min=0)
    return junctions * (torch.rand_like(junctions[..., :1]) >= dropped_share)


def _gaussian(at: Tensor, centre: Tensor, sigma: Tensor) -> Tensor:
    # Far tails are held up, because CPUs multiply subnormal floats slowly.
    return torch.exp(-0.5 * ((at - centre) / sigma).square().clamp(max=50)) / (2.5066 * sigma)
