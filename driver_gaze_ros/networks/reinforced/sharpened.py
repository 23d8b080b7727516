"""Mask-guided multiplication: any network's density, times a mask about the agent's point."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from driver_gaze_ros.networks.base import Losses, Network, log_normalise
from driver_gaze_ros.networks.header import Inputs, Video
from driver_gaze_ros.networks.reinforced.network import FLOOR, SIGMA, ReinforcedAttention, log_mask


class Sharpened(Network):
    """`base` holds the settings of `architecture`, and `attention` those of the agent."""

    def __init__(
        self,
        architecture: str = "multi_branch",
        base: Mapping[str, Any] | None = None,
        attention: Mapping[str, Any] | None = None,
        sigma: float = SIGMA,
        floor: float = FLOOR,
    ) -> None:
        from driver_gaze_ros.networks.checkpoint import ARCHITECTURES  # which lists this class

        super().__init__()
        if architecture not in ARCHITECTURES:
            raise ValueError(f"architecture must be one of {', '.join(ARCHITECTURES)}")
        if not (sigma > 0 and floor >= 0):
            raise ValueError("sigma must be above 0, and floor 0 or more")
        self.base = ARCHITECTURES[architecture](**base or {})
        self.attention = ReinforcedAttention(**attention or {})
        self.sigma, self.floor = sigma, floor
        self.settings = {
            "architecture": architecture,
            "base": self.base.settings,
            "attention": self.attention.settings,
            "sigma": sigma,
            "floor": floor,
        }
        self.inputs = _joint_inputs(self.base.inputs, self.attention.config.video)

    def load_pretrained(self) -> None:
        self.base.load_pretrained()
        self.attention.load_pretrained()

    def load_backbone(self, weights: Mapping[str, Tensor]) -> None:
        self.base.load_backbone(weights)

    def calibrate(self, batches: Iterable[Mapping[str, Tensor]]) -> None:
        self.base.calibrate(batches)

    def forward(self, **inputs: Tensor) -> Tensor:
        return self.outputs(**inputs)["log_density"]

    def outputs(self, **inputs: Tensor) -> dict[str, Tensor]:
        base = self.base.outputs(**self.base.pick(inputs))
        agent = self.attention.outputs(**self.attention.pick(inputs))
        _, rows, columns = base["log_density"].shape
        mask = log_mask(agent["point"], rows, columns, self.sigma, self.floor)
        return base | agent | {"log_density": log_normalise(base["log_density"] + mask)}

    def training_pass(self, truth: Tensor, **inputs: Tensor) -> tuple[Tensor, Losses]:
        """As in the paper, each part has its own loss, and the mask is not used in training."""
        log_density, losses = self.base.training_pass(truth, **self.base.pick(inputs))
        return log_density, losses | self.attention.training_pass(truth, **inputs)[1]


def _joint_inputs(base: Inputs, agent: Video) -> Inputs:
    """The inputs of both parts, which share one clip."""
    video = base.video or agent
    base_clip, agent_clip = _describe(video), _describe(agent)
    if base_clip != agent_clip:
        raise ValueError(f"the base model takes {base_clip}, and the attention {agent_clip}")
    return replace(base, video=replace(video, colour=True, travel=video.travel or agent.travel))


def _describe(clip: Video) -> str:
    return f"{clip.length} frames of {clip.size_px} pixels at {clip.rate_hz:g} Hz"
