"""The agent: a recurrent core that chooses where to look next, and at last names a point."""

from dataclasses import asdict
from typing import Any, NamedTuple

import torch
from timm.models import ResNet
from torch import Tensor, nn
from torch.nn import functional as F

from driver_gaze_ros.networks.base import Losses, Network, fold_batch_norms, log_normalise, swap
from driver_gaze_ros.networks.header import Inputs
from driver_gaze_ros.networks.positions import distance
from driver_gaze_ros.networks.reinforced.mask import log_mask
from driver_gaze_ros.networks.reinforced.senses import Eye, SpeedAndCourse
from driver_gaze_ros.networks.reinforced.settings import Settings

_GRID = 64
_FLOOR_ALONE = 0.001  # with no base map to fall back on, a higher one would hold most of the mass


class Episode(NamedTuple):
    point: Tensor  # (batch, 2)
    locations: Tensor  # (batch, time, 2), where it looked
    states: Tensor  # (batch, time, width), after each look


class ReinforcedAttention(Network):
    """Takes the fields of `Settings` as its arguments. Alone, its density is just its mask."""

    settings_class = Settings

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.variant = variant = Settings(**settings)
        self.settings = asdict(variant)
        self.inputs = Inputs(video=variant.video)
        width = variant.width
        self.eye = Eye(variant)
        self.travel = SpeedAndCourse(variant) if variant.speed or variant.course else None
        self.core = nn.Sequential(nn.Linear((3 if self.travel else 2) * width, width), nn.ReLU())
        self.predictor = _locator(width)
        if not variant.full_frame:
            self.sampler = _locator(width)
            self.baseline = nn.Linear(width, 1)

    def load_pretrained(self) -> None:
        self.eye.load_pretrained()

    def optimised_for_inference(self, device: str) -> Network:
        swap(self, ResNet, fold_batch_norms)
        return super().optimised_for_inference(device)

    def forward(self, **inputs: Tensor) -> Tensor:
        return self.outputs(**inputs)["log_density"]

    def outputs(self, **inputs: Tensor) -> dict[str, Tensor]:
        """With `point` (batch, 2), and `glimpses` (batch, time, 3): x, y and half the side."""
        point, locations, _ = self.play(inputs["video"], inputs.get("travel"))
        glimpses = F.pad(locations, (0, 1), value=self.variant.share)
        return {"log_density": _alone(point), "point": point, "glimpses": glimpses}

    def play(self, video: Tensor, travel: Tensor | None, explore: bool = False) -> Episode:
        """Look once at each frame, starting in the middle."""
        state = self.eye.normalise.mean.new_zeros(len(video), self.variant.width)
        location = self.eye.normalise.mean.new_zeros(len(video), 2)
        motion = [self.travel(travel)] if self.travel else []
        locations: list[Tensor] = []
        states: list[Tensor] = []
        for step, frame in enumerate(video.unbind(1)):
            if step and not self.variant.full_frame:
                # No gradient flows through a choice: the sampler learns by reward alone.
                location = self.sampler(state).detach().to(location.dtype)
                if explore:
                    location = location + self.variant.exploration * torch.randn_like(location)
            senses = [self.eye(frame, location), *(each[:, step] for each in motion)]
            state = self.core(torch.cat([*senses, state.to(senses[0].dtype)], 1))
            locations.append(location)
            states.append(state)
        point = self.predictor(state).float()
        return Episode(point, torch.stack(locations, 1), torch.stack(states, 1))

    def training_pass(self, truth: Tensor, **inputs: Tensor) -> tuple[Tensor, Losses]:
        """Maximises the reward, 1 − distance. That is differentiable in the point, which so takes
        its exact gradient. The glimpses take REINFORCE's estimate of theirs."""
        episode = self.play(inputs["video"], inputs.get("travel"), explore=True)
        miss = distance(episode.point, truth)
        losses = {"l2": miss.mean()}
        if not self.variant.full_frame:
            losses |= self._reinforce(episode, reward=1 - miss.detach())
        return _alone(episode.point.detach()), losses

    def _reinforce(self, episode: Episode, reward: Tensor) -> Losses:
        before, chosen = episode.states[:, :-1], episode.locations[:, 1:]
        policy = torch.distributions.Normal(self.sampler(before).float(), self.variant.exploration)
        # The baseline is the reward expected before a choice. Taking it off leaves less noise.
        advantage = reward[:, None] - self.baseline(before.detach())[..., 0]
        return {
            "reinforce": -(policy.log_prob(chosen).sum(2) * advantage.detach()).sum(1).mean(),
            "baseline": advantage.square().mean(),
        }


def _locator(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 2), nn.Tanh())


def _alone(point: Tensor) -> Tensor:
    return log_normalise(log_mask(point, _GRID, _GRID, floor=_FLOOR_ALONE))
