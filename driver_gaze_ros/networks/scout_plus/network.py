"""The whole of SCOUT+, put together from its settings."""

from dataclasses import asdict
from typing import Any

from torch import Tensor, nn
from torchvision.models.video.swin_transformer import PatchEmbed3d
from torchvision.ops import MLP

from driver_gaze_ros.networks.base import Network, swap
from driver_gaze_ros.networks.imagenet import AsFloat, Normalise
from driver_gaze_ros.networks.scout_plus.decoder import Decoder
from driver_gaze_ros.networks.scout_plus.density import LogDensity
from driver_gaze_ros.networks.scout_plus.fast import InChunks, RankOneFusion, RawPatchEmbed
from driver_gaze_ros.networks.scout_plus.fusion import Fusion
from driver_gaze_ros.networks.scout_plus.lean_decoder import LeanDecoder
from driver_gaze_ros.networks.scout_plus.map_decoder import MapDecoder
from driver_gaze_ros.networks.scout_plus.map_encoder import MapEncoder
from driver_gaze_ros.networks.scout_plus.pretrained import load_published
from driver_gaze_ros.networks.scout_plus.scene_encoder import SceneEncoder
from driver_gaze_ros.networks.scout_plus.settings import Settings
from driver_gaze_ros.networks.scout_plus.windows import WindowAttention


class ScoutPlus(Network):
    """Takes the fields of `Settings` as its arguments."""

    settings_class = Settings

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
        self.normalise = Normalise()

    def load_pretrained(self) -> None:
        if self.encoder:
            load_published(self.encoder, self.variant)

    def optimised_for_inference(self, device: str) -> Network:
        if not self.encoder:
            return self  # the map-only decoder is folded already
        swap(self, PatchEmbed3d, lambda embed: RawPatchEmbed(embed, self.normalise))
        swap(self, Normalise, lambda _: AsFloat())
        swap(self, Fusion, RankOneFusion)
        if device == "cuda":  # which prefers a few large operations
            swap(self, WindowAttention, WindowAttention.frozen)
        else:
            swap(self, MLP, InChunks)
            fused = {int(block) for block in self.fusion}
            swap(self, Decoder, lambda decoder: LeanDecoder(decoder, self.variant, fused))
        return super().optimised_for_inference(device)

    def forward(self, clip: Tensor | None = None, patch: Tensor | None = None) -> Tensor:
        """The uint8 tensors of `inputs` → log density (batch, rows, columns)."""
        if clip is not None:
            clip = self.normalise(clip).permute(0, 4, 1, 2, 3)
        if patch is not None:
            patch = patch.float() / 255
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
