"""The whole of SCOUT+, put together from its settings."""

from dataclasses import asdict, fields
from typing import Any

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from driver_gaze_ros.networks.base import Network
from driver_gaze_ros.networks.scout_plus.decoder import Decoder
from driver_gaze_ros.networks.scout_plus.density import LogDensity
from driver_gaze_ros.networks.scout_plus.fusion import Fusion
from driver_gaze_ros.networks.scout_plus.map_decoder import MapDecoder
from driver_gaze_ros.networks.scout_plus.map_encoder import MapEncoder
from driver_gaze_ros.networks.scout_plus.pretrained import load_published
from driver_gaze_ros.networks.scout_plus.scene_encoder import SceneEncoder
from driver_gaze_ros.networks.scout_plus.settings import Settings


class ScoutPlus(Network):
    """Takes the fields of `Settings` as its arguments."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.variant = variant = Settings(**settings)
        self.settings = asdict(variant)
        self.inputs = variant.inputs

        self.encoder = SceneEncoder(variant) if variant.scene else None
        self.map_encoder = MapEncoder(variant) if variant.map else None
        self.fusion = nn.ModuleDict(
            {
                str(block): Fusion(variant.channels(block), variant.fusion_heads)
                for block in (variant.fused_blocks if variant.scene and variant.map else ())
            }
        )
        self.decoder = Decoder(variant) if variant.scene else MapDecoder(variant)
        self.log_density = LogDensity(variant.grid_at(variant.output_stride), variant.blur)
        for name, values in (("mean", IMAGENET_DEFAULT_MEAN), ("deviation", IMAGENET_DEFAULT_STD)):
            self.register_buffer(name, 255 * torch.tensor(values), persistent=False)

    @classmethod
    def setting_names(cls) -> list[str]:
        return [field.name for field in fields(Settings)]

    def load_pretrained(self) -> None:
        if self.encoder:
            load_published(self.encoder, self.variant)

    def forward(self, clip: Tensor | None = None, patch: Tensor | None = None) -> Tensor:
        """The uint8 tensors of `inputs` → log density (batch, rows, columns)."""
        if clip is not None:
            clip = ((clip.to(self.mean.dtype) - self.mean) / self.deviation).permute(0, 4, 1, 2, 3)
        if patch is not None:
            patch = patch.to(self.mean.dtype) / 255
        return self.log_density(self._scores(clip, patch))

    def saliency(self, clip: Tensor | None = None, patch: Tensor | None = None) -> Tensor:
        """The authors' network as they call it, giving (batch, rows, columns) in [0, 1].

        `clip` is (batch, 3, 16, height, width), normalised; `patch` is in [0, 1].
        """
        return self._scores(clip, patch).sigmoid()

    def _scores(self, clip: Tensor | None, patch: Tensor | None) -> Tensor:
        roads = self.map_encoder(patch) if self.map_encoder else {}
        features = self.encoder(clip) if self.encoder else roads
        for block, fuse in self.fusion.items():
            features[int(block)] = fuse(features[int(block)], roads[int(block)])
        return self.decoder(features)
