"""glance: what the scene shows, shifted by what the vehicle's motion and road suggest."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.networks.base import Network, log_normalise
from driver_gaze_ros.networks.catalog import BLENDS, find_model
from driver_gaze_ros.networks.glance.context import GlanceContext
from driver_gaze_ros.networks.glance.mean_prior import MeanPrior
from driver_gaze_ros.networks.glance.scene import GlanceScene
from driver_gaze_ros.networks.header import read_header

# The fallback for a weak scene: a Gaussian about straight ahead, with these deviations across and
# down. It fades in as the scene's density spreads over these fractions of the frame.
_PRIOR_SIGMAS_RAD = (math.radians(20), math.radians(10))
_WEAK_SPREADS = (0.4, 0.6)


class Glance(Network):
    """log p = sharpness · log p(scene) + α · (log p(context) − log p(mean map)), renormalised.

    With `fallback`, a prior about straight ahead is added wherever the scene expert is unsure.
    Without `scene` settings, it has those of the shipped glance.
    """

    def __init__(
        self,
        scene: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        fallback: bool = False,
    ) -> None:
        super().__init__()
        if scene is None:
            scene = read_header(find_model("glance")).settings["scene"]
        self.scene = GlanceScene(**scene)
        self.context = GlanceContext(**context or {})
        self._shipped = "glance_large" if self.scene.settings["encoder"] == "dinov2" else "glance"
        self.blend = nn.ParameterDict(
            {name: torch.tensor(value) for name, value in BLENDS[self._shipped].items()}
        )
        self.settings = {
            "scene": self.scene.settings,
            "context": self.context.settings,
            "fallback": fallback,
        }
        self.inputs = replace(self.context.inputs, frame_size=self.scene.inputs.frame_size)

    def load_pretrained(self) -> None:
        """Start from the shipped experts."""
        try:
            self.load_state_dict(load_file(find_model(self._shipped, fetch=True)))
        except RuntimeError as error:
            raise ModelError(
                "The shipped glance has other model.settings. Set model.pretrained=false."
            ) from error

    def train(self, mode: bool = True) -> "Glance":
        """Bags hold no boxes, so a detector and the encoder under it stay as they are. So do the
        batch statistics, which the similar frames of a few drives would only disturb."""
        super().train(mode)
        if self.scene.detector is not None:
            self.scene.eval()
            for part in (self.scene.detector, self.scene.encoder):
                part.requires_grad_(False)
        return self

    def calibrate(self, batches: Iterable[Mapping[str, Tensor]]) -> None:
        self.context.calibrate(batches)

    def forward(self, **inputs: Tensor) -> Tensor:
        return self.outputs(**inputs)["log_density"]

    def outputs(self, **inputs: Tensor) -> dict[str, Tensor]:
        outputs = self.scene.outputs(clip=inputs.pop("clip"))
        scene = outputs["log_density"]
        shift = self.blend["alpha"] * self.context.log_ratio(**inputs)
        if self.settings["fallback"]:
            shift = shift + fallback_prior(scene, inputs["bearings"])
        log_density = blend(scene, self.blend["sharpness"], shift)
        return outputs | {"log_density": log_density, "scene": scene.exp()}


def blend(scene: Tensor, sharpness: Tensor | float, shift: Tensor) -> Tensor:
    """Both maps are (batch, rows, columns) over the frame; the result is on the scene's grid."""
    shift = F.interpolate(shift[:, None], scene.shape[1:], mode="bilinear")[:, 0]
    return log_normalise(sharpness * scene + shift)


def fallback_prior(scene: Tensor, bearings: Tensor) -> Tensor:
    """A log prior on the grid of `bearings`. It is flat for a scene with a clear peak."""
    entropy = -(scene.exp() * scene).sum((1, 2), keepdim=True)
    spread = entropy.exp() / (scene.shape[1] * scene.shape[2])
    lowest, highest = _WEAK_SPREADS
    weakness = ((spread - lowest) / (highest - lowest)).clamp(0, 1)
    across, down = bearings.unbind(3)
    squared = (across / _PRIOR_SIGMAS_RAD[0]).square() + (down / _PRIOR_SIGMAS_RAD[1]).square()
    return -0.5 * weakness * squared


ARCHITECTURES: dict[str, type[Network]] = {
    "glance": Glance,
    "glance_context": GlanceContext,
    "glance_scene": GlanceScene,
    "mean_prior": MeanPrior,
}
