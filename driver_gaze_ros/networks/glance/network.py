"""glance: what the scene shows, shifted by what the vehicle's motion and road suggest."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.networks.base import Network, log_normalise
from driver_gaze_ros.networks.catalog import ALPHA, SHARPNESS, find_model
from driver_gaze_ros.networks.glance.context import GlanceContext
from driver_gaze_ros.networks.glance.mean_prior import MeanPrior
from driver_gaze_ros.networks.glance.scene import GlanceScene


class Glance(Network):
    """log p = sharpness · log p(scene) + α · (log p(context) − log p(mean map)), renormalised."""

    def __init__(
        self, scene: Mapping[str, Any] | None = None, context: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.scene = GlanceScene(**scene or {})
        self.context = GlanceContext(**context or {})
        self.blend = nn.ParameterDict(
            {"alpha": torch.tensor(ALPHA), "sharpness": torch.tensor(SHARPNESS)}
        )
        self.settings = {"scene": self.scene.settings, "context": self.context.settings}
        self.inputs = replace(self.context.inputs, frame_size=self.scene.inputs.frame_size)

    def load_pretrained(self) -> None:
        """Start from the shipped experts, which needs no download."""
        try:
            self.load_state_dict(load_file(find_model("glance")))
        except RuntimeError as error:
            raise ModelError(
                "The shipped glance has other model.settings. Set model.pretrained=false."
            ) from error

    def calibrate(self, batches: Iterable[Mapping[str, Tensor]]) -> None:
        self.context.calibrate(batches)

    def forward(self, **inputs: Tensor) -> Tensor:
        return self.outputs(**inputs)["log_density"]

    def outputs(self, **inputs: Tensor) -> dict[str, Tensor]:
        scene = self.scene(inputs.pop("clip"))
        log_density = blend(scene, self.context.bracket(**inputs), **self.blend)
        return {"log_density": log_density, "scene": scene.exp()}


def blend(
    scene: Tensor, bracket: Tensor, sharpness: Tensor | float, alpha: Tensor | float
) -> Tensor:
    """Both are (batch, rows, columns) over the whole frame; the result is on the scene's grid."""
    bracket = F.interpolate(bracket[:, None], scene.shape[1:], mode="bilinear")[:, 0]
    return log_normalise(sharpness * scene + alpha * bracket)


ARCHITECTURES: dict[str, type[Network]] = {
    "glance": Glance,
    "glance_context": GlanceContext,
    "glance_scene": GlanceScene,
    "mean_prior": MeanPrior,
}
