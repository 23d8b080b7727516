"""The scene encoder, a Video Swin Transformer, and its initialisation from published weights."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.swin_transformer import PatchMerging, SwinTransformerBlock
from torchvision.models.video import Swin3D_S_Weights
from torchvision.models.video.swin_transformer import PatchEmbed3d, ShiftedWindowAttention3d

from driver_gaze_ros.core.errors import SettingError
from driver_gaze_ros.networks.scout_plus.settings import (
    BLOCKS,
    CLIP_LENGTH,
    ENCODERS,
    TIME_STEPS,
    Settings,
)
from driver_gaze_ros.networks.weights import MLP_NAMES, rename_keys

_MASKED = -100.0

SWIN_T = "swin_tiny_patch4_window7_224.ms_in1k"

_PUBLISHED_SPAN = 13  # relative offsets along a side of a 7×7 window
_KEY_RULES = {
    # timm merges at the start of a stage; torchvision lists stages and merges in turn.
    **{rf"^layers\.{stage + 1}\.downsample\.": f"merges.{stage}." for stage in range(3)},
    r"^layers\.(\d)\.blocks\.": r"stages.\1.",
    **{rf"^features\.{2 * stage}\.": f"stages.{stage}." for stage in range(4)},
    **{rf"^features\.{2 * stage + 1}\.": f"merges.{stage}." for stage in range(3)},
    **MLP_NAMES,
}


class SceneEncoder(nn.Module):
    """It keeps four time steps at every stage."""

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
        downsamplers = (self.patch_embed, *self.merges)
        for block, downsample, stage in zip(BLOCKS, downsamplers, self.stages, strict=True):
            tokens = stage(downsample(tokens))
            features[block] = tokens
        return features


class WindowAttention(ShiftedWindowAttention3d):
    """torchvision's shifted-window attention, with its windows and mask built once for a grid.

    Rolling the grid and cutting it into windows is one constant gather, and undoing that another.
    """

    relative_position_index: Tensor
    to_windows: Tensor
    to_grid: Tensor
    mask: Tensor
    frozen_bias: Tensor | None

    def __init__(
        self,
        channels: int,
        window: Sequence[int],
        shift: Sequence[int],
        heads: int,
        *,
        grid: Sequence[int],
        **options: float,
    ) -> None:
        # An axis that fits in one window has nothing to shift.
        shift = [by * (side > span) for by, side, span in zip(shift, grid, window, strict=True)]
        window = [min(side, span) for side, span in zip(grid, window, strict=True)]
        super().__init__(channels, window, shift, heads, **options)

        self.padding = [-side % span for side, span in zip(grid, window, strict=True)]
        padded = [side + extra for side, extra in zip(grid, self.padding, strict=True)]
        tokens = torch.arange(math.prod(padded)).view(padded)
        windows = _partition(tokens.roll([-by for by in shift], (0, 1, 2)), window)
        inverse = windows.flatten().argsort().view(padded)
        constants = {
            "relative_position_index": self.relative_position_index,
            "to_windows": windows.flatten(),
            "to_grid": inverse[: grid[0], : grid[1], : grid[2]].flatten(),
            "mask": _mask(windows, padded, shift) if any(shift) else torch.zeros(1, 1, 1, 1),
            "frozen_bias": None,
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, time, rows, columns, channels) → the same shape."""
        shape = tokens.shape
        batch, channels = shape[0], shape[-1]
        if any(self.padding):
            time, rows, columns = self.padding
            tokens = F.pad(tokens, (0, 0, 0, columns, 0, rows, 0, time))
        projected = self.qkv(tokens.flatten(1, 3).index_select(1, self.to_windows))
        heads, volume = self.num_heads, math.prod(self.window_size)
        projected = projected.view(-1, volume, 3, heads, channels // heads)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()

        bias = self._bias(batch) if self.frozen_bias is None else self.frozen_bias
        attended = F.scaled_dot_product_attention(query, key, value, bias)
        # Always a copy: attention's memory layout changes on export, and a view would break.
        attended = attended.transpose(1, 2).clone(memory_format=torch.contiguous_format)
        attended = attended.view(batch, -1, channels).index_select(1, self.to_grid)
        return self.proj(attended).view(shape)

    def frozen(self) -> "WindowAttention":
        """Precompute the position biases and the mask as one constant, for batches of one."""
        self.frozen_bias = self._bias(1).detach()
        return self

    def _bias(self, batch: int) -> Tensor:
        bias = self.get_relative_position_bias(self.window_size)
        if any(self.shift_size):
            bias = (bias + self.mask).expand(batch, -1, -1, -1, -1).flatten(0, 1)
        return bias


def _partition(grid: Tensor, window: Sequence[int]) -> Tensor:
    """(time, rows, columns) → (windows, tokens in a window)."""
    for axis, span in enumerate(window):
        grid = grid.unfold(axis, span, span)
    return grid.reshape(-1, math.prod(window))


def _mask(windows: Tensor, grid: Sequence[int], shift: Sequence[int]) -> Tensor:
    """(windows, 1, tokens, tokens): masks pairs that only the cyclic shift made neighbours."""
    wrapped = torch.stack(torch.unravel_index(windows, grid), -1) < torch.tensor(shift)
    masked = (wrapped[:, None, :, None] != wrapped[:, None, None]).any(-1)
    return masked * _MASKED


def load_published(encoder: SceneEncoder, settings: Settings) -> None:
    """Download ImageNet's Swin-T for `released`, or Kinetics-400's Video Swin-S for `swin_s`."""
    depths = zip(settings.shape.depths, ENCODERS[settings.encoder].depths, strict=True)
    full_width = (settings.width, tuple(settings.heads)) == (Settings.width, Settings.heads)
    if not full_width or any(ours > published for ours, published in depths):
        raise SettingError(
            "No published encoder has this width, heads and depths. Pass model.pretrained=false."
        )
    if settings.encoder == "swin_s":
        load_swin_weights(
            encoder, Swin3D_S_Weights.KINETICS400_V1.get_state_dict(weights_only=True)
        )
    else:
        load_swin_weights(encoder, timm.create_model(SWIN_T, pretrained=True).state_dict())


def load_swin_weights(encoder: SceneEncoder, published: Mapping[str, Tensor]) -> None:
    """Fill every weight of the encoder from timm's 2D Swin or torchvision's 3D one."""
    weights = rename_keys(published, _KEY_RULES)
    target = encoder.state_dict()
    kernel = "patch_embed.proj.weight"
    weights[kernel] = _inflate(weights[kernel], frames=target[kernel].shape[2])
    if "patch_embed.norm.weight" not in target:
        weights |= _fold_patch_norm(weights)
    for name, module in encoder.named_modules():
        if isinstance(module, WindowAttention):
            table = f"{name}.relative_position_bias_table"
            weights[table] = _fit_table(weights[table], module.window_size)
    encoder.load_state_dict({key: weights[key] for key in target})


def _inflate(kernel: Tensor, frames: int) -> Tensor:
    """Inflate a patch kernel in time. Each original tap sees the mean of the frames it covers."""
    kernel = kernel if kernel.ndim == 5 else kernel[:, :, None]
    repeats = frames // kernel.shape[2]
    return kernel.repeat_interleave(repeats, 2) / repeats


def _fit_table(table: Tensor, window: Sequence[int]) -> Tensor:
    """Position biases (offsets, heads) for another window: the middle of each axis of offsets."""
    table = table.view(-1, _PUBLISHED_SPAN, _PUBLISHED_SPAN, table.shape[1])
    if len(table) == 1:  # from a 2D model: the same at every offset in time
        table = table.expand(2 * window[0] - 1, -1, -1, -1)
    for axis, span in enumerate(window):
        table = table.narrow(axis, table.shape[axis] // 2 - span + 1, 2 * span - 1)
    return table.flatten(0, 2)


def _fold_patch_norm(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Fold the published patch norm, which the released shape lacks, into the patch embedding.

    Centring, gain and offset are linear, and so exact. Each token's own standard deviation is not:
    that of a flat patch of typical brightness takes its place.
    """
    kernel, bias, gain, offset = (
        weights[f"patch_embed.{name}"]
        for name in ("proj.weight", "proj.bias", "norm.weight", "norm.bias")
    )
    kernel, bias = kernel - kernel.mean(0), bias - bias.mean()
    scale = gain / (kernel.flatten(1).sum(1).square() + bias.square()).mean().sqrt()
    return {
        "patch_embed.proj.weight": kernel * scale.view(-1, 1, 1, 1, 1),
        "patch_embed.proj.bias": bias * scale + offset,
    }
