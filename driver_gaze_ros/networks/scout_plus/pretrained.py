"""Starting the scene encoder from a published Swin Transformer."""

from collections.abc import Mapping, Sequence

import timm
from torch import Tensor
from torchvision.models.video import Swin3D_S_Weights

from driver_gaze_ros.core.errors import SettingError
from driver_gaze_ros.networks.scout_plus.renaming import MLP_NAMES, rename
from driver_gaze_ros.networks.scout_plus.scene_encoder import SceneEncoder
from driver_gaze_ros.networks.scout_plus.settings import ENCODERS, Settings
from driver_gaze_ros.networks.scout_plus.windows import WindowAttention

SWIN_T = "swin_tiny_patch4_window7_224.ms_in1k"

_PUBLISHED_SPAN = 13  # relative offsets along a side of a 7×7 window
_NAMES = {
    # timm merges at the start of a stage; torchvision lists stages and merges in turn.
    **{rf"^layers\.{stage + 1}\.downsample\.": f"merges.{stage}." for stage in range(3)},
    r"^layers\.(\d)\.blocks\.": r"stages.\1.",
    **{rf"^features\.{2 * stage}\.": f"stages.{stage}." for stage in range(4)},
    **{rf"^features\.{2 * stage + 1}\.": f"merges.{stage}." for stage in range(3)},
    **MLP_NAMES,
}


def load_published(encoder: SceneEncoder, settings: Settings) -> None:
    """Download ImageNet's Swin-T for `released`, or Kinetics-400's Video Swin-S for `swin_s`."""
    depths = zip(settings.shape.depths, ENCODERS[settings.encoder].depths, strict=True)
    full_width = (settings.width, tuple(settings.heads)) == (Settings.width, Settings.heads)
    if not full_width or any(ours > published for ours, published in depths):
        raise SettingError(
            "No published encoder has this width, heads and depths. Pass model.pretrained=false."
        )
    if settings.encoder == "swin_s":
        adapt(encoder, Swin3D_S_Weights.KINETICS400_V1.get_state_dict(weights_only=True))
    else:
        adapt(encoder, timm.create_model(SWIN_T, pretrained=True).state_dict())


def adapt(encoder: SceneEncoder, published: Mapping[str, Tensor]) -> None:
    """Fill every weight of the encoder from timm's 2D Swin or torchvision's 3D one."""
    weights, wanted = rename(published, _NAMES), encoder.state_dict()
    kernel = "patch_embed.proj.weight"
    weights[kernel] = _stretch(weights[kernel], frames=wanted[kernel].shape[2])
    if "patch_embed.norm.weight" not in wanted:
        weights |= _absorb_patch_norm(weights)
    for name, module in encoder.named_modules():
        if isinstance(module, WindowAttention):
            table = f"{name}.relative_position_bias_table"
            weights[table] = _fit_table(weights[table], module.window_size)
    encoder.load_state_dict({key: weights[key] for key in wanted})


def _stretch(kernel: Tensor, frames: int) -> Tensor:
    """A patch kernel over more frames, each of its time taps seeing the mean of its share."""
    kernel = kernel if kernel.ndim == 5 else kernel[:, :, None]
    share = frames // kernel.shape[2]
    return kernel.repeat_interleave(share, 2) / share


def _fit_table(table: Tensor, window: Sequence[int]) -> Tensor:
    """Position biases (offsets, heads) for another window: the middle of each axis of offsets."""
    table = table.view(-1, _PUBLISHED_SPAN, _PUBLISHED_SPAN, table.shape[1])
    if len(table) == 1:  # from pictures: the same at every offset in time
        table = table.expand(2 * window[0] - 1, -1, -1, -1)
    for axis, span in enumerate(window):
        table = table.narrow(axis, table.shape[axis] // 2 - span + 1, 2 * span - 1)
    return table.flatten(0, 2)


def _absorb_patch_norm(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A patch embedding that stands in for itself and the norm that the released shape lacks.

    Centring, gain and offset are linear, and exact. Each token's own deviation is not: that of
    a flat patch of typical brightness takes its place.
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
