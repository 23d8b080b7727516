"""What the context expert reads from the vehicle's motion and the road ahead.

Features come in two kinds: even ones are the same in a mirrored world, and odd ones change sign.
"""

import torch
from torch import Tensor, nn

from driver_gaze_ros.core.context import ROAD_AHEAD_STEP_M
from driver_gaze_ros.networks.header import MOTION_RATE_HZ

Features = tuple[list[Tensor], list[Tensor]]  # even and odd, each (batch, n)

_STEPS_BACK = [1, 2, 3, 4, 6, 8, 12, 16]
_ROAD_POINTS = [1, 2, 3, 4, 6, 8, 12, 16, 24]
_KNOWN_POINTS = [0, 6, 16]
_BEND_POINTS = [0, 1, 2, 3, 4, 6, 8, 10]
_HEADWAYS_S = (1.0, 2.0, 4.0)
_JUNCTION_BANDS_M = ((0.0, 7.0), (10.0, 7.0), (22.0, 10.0), (40.0, 15.0), (70.0, 25.0))
_TIGHTEST_TURN_M = 5.0


class Reader(nn.Module):
    """Its tables are buffers, since a captured CUDA graph cannot make a tensor of a list."""

    headways_s: Tensor
    bands_m: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.turned_over = _Pick([back - 1 for back in _STEPS_BACK])
        self.gained_over, self.known_at = _Pick(_STEPS_BACK), _Pick(_KNOWN_POINTS)
        self.bearings_at, self.turns_at = _Pick(_ROAD_POINTS), _Pick(_BEND_POINTS)
        for name, table in (("headways_s", _HEADWAYS_S), ("bands_m", _JUNCTION_BANDS_M)):
            self.register_buffer(name, torch.tensor(table), persistent=False)

    def forward(self, motion: Tensor, road: Tensor, junctions: Tensor) -> tuple[Tensor, Tensor]:
        """The even and the odd features, each (batch, n) and of about unit size."""
        groups = (
            self._motion(motion),
            self._road(road, motion[:, -1:, 1]),
            self._bend(road),
            self._junction(junctions),
        )
        even, odd = (torch.cat([x for group in groups for x in group[kind]], 1) for kind in (0, 1))
        return even, odd

    def _motion(self, motion: Tensor) -> Features:
        """Speed, and how speed and heading have changed over the last eight seconds."""
        known, speeds, yaws, yaw_rates = motion.flip(1).unbind(-1)  # newest first
        speed = speeds[:, :1]
        speeds = torch.where(known > 0, speeds, speed)
        steps = _wrap(yaws[:, :-1] - yaws[:, 1:])
        # The heading is a guess until the vehicle first moves, and a correction is not a turn.
        driven_m = (speeds[:, :-1].abs() + speeds[:, 1:].abs()) / (2 * MOTION_RATE_HZ)
        limits = known[:, 1:] * driven_m / _TIGHTEST_TURN_M
        turned = self.turned_over(steps.clamp(-limits, limits).cumsum(1))
        gained = self.gained_over(speed - speeds)
        curvature = yaw_rates[:, :1] / (speed.abs() + 2)
        even = [
            speed / 15 - 1,
            torch.log(1 + speed.abs()) - 2,
            torch.exp(-speed.abs()),
            _squash(gained, 1.5),
        ]
        return even, [
            _squash(turned, 0.1),
            _squash(yaw_rates[:, :3], 0.05),
            _squash(curvature, 0.005),
        ]

    def _road(self, road: Tensor, speed: Tensor) -> Features:
        """The bearing of the road at some distances, and where the vehicle will soon be."""
        known, forward, left = road.unbind(-1)
        bearings = known * torch.atan2(left - left[:, :1], forward - forward[:, :1] + 1e-3)
        distances_m = ROAD_AHEAD_STEP_M * torch.arange(1, road.shape[1], device=road.device)
        reach_m = 5 + speed.abs() * self.headways_s
        nearness = (-((distances_m - reach_m[..., None]) / 7).square()).softmax(2)
        soon = (nearness * bearings[:, None, 1:]).sum(2)
        odd = _squash(torch.cat([self.bearings_at(bearings), soon], 1), 0.1)
        return [self.known_at(known)], [odd]

    def _bend(self, road: Tensor) -> Features:
        """How the road itself turns at some distances, which no error in the heading disturbs."""
        known, forward, left = road.unbind(-1)
        directions = torch.atan2(
            left[:, 2:] - left[:, :-2], forward[:, 2:] - forward[:, :-2] + 1e-3
        )
        turns = known[:, 4:] * _wrap(directions[:, 2:] - directions[:, :-2])
        winding = [
            _squash(part.abs().sum(1, True), 0.2) - 1 for part in (turns[:, :4], turns[:, 4:10])
        ]
        return winding, [_squash(self.turns_at(turns), 0.15)]

    def _junction(self, junctions: Tensor) -> Features:
        """Whether any road joins on each side, in bands of distance. How many does not count."""
        known, distances_m, lefts, rights = junctions[..., None].unbind(-2)
        centres_m, widths_m = self.bands_m.unbind(1)
        near = known * torch.exp(-(((distances_m - centres_m) / widths_m) ** 2))
        left, right = ((near * roads.clamp(max=1)).amax(1) for roads in (lefts, rights))
        return [left + right], [left - right]


class _Pick(nn.Module):
    """Some columns of (batch, n)."""

    columns: Tensor

    def __init__(self, columns: list[int]) -> None:
        super().__init__()
        self.register_buffer("columns", torch.tensor(columns), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return values.index_select(1, self.columns)


def _wrap(angles: Tensor) -> Tensor:
    return angles - 2 * torch.pi * torch.round(angles / (2 * torch.pi))


def _squash(values: Tensor, scale: float) -> Tensor:
    """Linear up to `scale` and logarithmic beyond, so that a gentle bend still shows."""
    return 0.7 * values.sign() * torch.log(1 + 2 * values.abs() / scale)
