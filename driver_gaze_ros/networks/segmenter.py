"""A Hugging Face segmentation model as one of our networks, so that any backend can run it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from driver_gaze_ros.networks.base import Network
from driver_gaze_ros.networks.header import SEGMENTER_STRIDE, Inputs


class Segmenter(Network):
    """`config` is the model's own. `mean` and `deviation` normalise each channel, in 0–255."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        config: Mapping[str, Any],
        size_px: int,
        mean: Sequence[float],
        deviation: Sequence[float],
    ) -> None:
        from transformers import AutoConfig, AutoModelForSemanticSegmentation

        super().__init__()
        self.settings = {"config": config, "size_px": size_px, "mean": mean, "deviation": deviation}
        self.inputs = Inputs(frame_size=(size_px, size_px))
        self.model = AutoModelForSemanticSegmentation.from_config(
            AutoConfig.for_model(**config), trust_remote_code=False, attn_implementation="eager"
        ).float()
        for name, values in (("mean", mean), ("deviation", deviation)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def outputs(self, **inputs: Tensor) -> dict[str, Tensor]:
        """`classes` (batch, rows, columns, classes): probabilities, scaled to 0–255."""
        frame = inputs["clip"][:, -1].permute(0, 3, 1, 2).float()
        logits = self.model((frame - self.mean) / self.deviation).logits.float()
        grid = [side // SEGMENTER_STRIDE for side in frame.shape[2:]]
        logits = F.interpolate(logits, grid, mode="bilinear").permute(0, 2, 3, 1)
        return {"classes": 255 * logits.softmax(3)}
