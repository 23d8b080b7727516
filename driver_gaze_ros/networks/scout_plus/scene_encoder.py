"""The scene encoder: a Video Swin Transformer that keeps four time steps throughout."""

from functools import partial

import torch
from torch import Tensor, nn
from torchvision.models.swin_transformer import PatchMerging, SwinTransformerBlock
from torchvision.models.video.swin_transformer import PatchEmbed3d

from driver_gaze_ros.networks.scout_plus.settings import BLOCKS, CLIP_LENGTH, TIME_STEPS, Settings
from driver_gaze_ros.networks.scout_plus.windows import WindowAttention


class SceneEncoder(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        depths, window, patch_norm = settings.shape
        self.patch_embed = PatchEmbed3d(
            [CLIP_LENGTH // TIME_STEPS, 4, 4],
            embed_dim=settings.width,
            norm_layer=nn.LayerNorm if patch_norm else None,
        )
        drop_rates = iter(torch.linspace(0, settings.stochastic_depth, sum(depths)).tolist())
        self.stages = nn.ModuleList()
        for block, depth, heads in zip(BLOCKS, depths, settings.heads, strict=True):
            layers = (
                SwinTransformerBlock(
                    settings.channels(block),
                    heads,
                    window_size=window,
                    shift_size=[span // 2 * (index % 2) for span in window],
                    stochastic_depth_prob=next(drop_rates),
                    attn_layer=partial(WindowAttention, grid=(TIME_STEPS, *settings.grid(block))),
                )
                for index in range(depth)
            )
            self.stages.append(nn.Sequential(*layers))
        self.merges = nn.ModuleList(PatchMerging(settings.channels(block)) for block in BLOCKS[:-1])

    def forward(self, clip: Tensor) -> dict[int, Tensor]:
        """(batch, 3, 16, height, width) → by block, (batch, 4, rows, columns, channels)."""
        tokens, features = clip, {}
        entries = (self.patch_embed, *self.merges)
        for block, enter, stage in zip(BLOCKS, entries, self.stages, strict=True):
            features[block] = tokens = stage(enter(tokens))
        return features
