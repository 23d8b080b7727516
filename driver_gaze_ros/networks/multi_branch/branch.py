"""One branch of Multi-branch, with its coarse, refine and crop streams."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from driver_gaze_ros.networks.multi_branch.c3d import C3D, GREY_LEVELS
from driver_gaze_ros.networks.multi_branch.settings import C3D_STRIDE, Settings
from driver_gaze_ros.networks.positions import window


class Branch(nn.Module):
    """Takes uint8 frames (batch, time, side, side, channels), and gives maps (batch, 1, ·, ·)."""

    mean_frame: Tensor

    def __init__(self, side_px: int, channels: int, settings: Settings) -> None:
        super().__init__()
        self.coarse_px, self.refine_px = settings.coarse_px, settings.refine_px
        self.register_buffer("mean_frame", torch.zeros(1, channels, side_px, side_px))
        self.c3d = C3D(channels, settings.width)
        self.enlarge = nn.Upsample(scale_factor=C3D_STRIDE, mode="bilinear")
        self.coarse_head, self.crop_head = (_head(8 * settings.width, 1.0) for _ in range(2))
        widths = [1 + channels, *(settings.refine_width // share for share in (1, 2, 4))]
        self.refine = nn.Sequential()
        for given, wanted in pairwise(widths):
            self.refine.extend([nn.Conv2d(given, wanted, 3, padding=1), nn.LeakyReLU(0.001)])
        # A density ignores scale, so from a lower start its peak stands out sooner.
        self.refine_head = _head(widths[-1], 0.05)
        for layer in (*self.c3d, *self.refine):
            if isinstance(layer, nn.Conv2d | nn.Conv3d):
                # Nothing normalises, so PyTorch's smaller default would fade with depth.
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, frames: Tensor, newest: Tensor) -> Tensor:
        """The refined map. `newest` (batch, side, side, channels) is the last frame, any size."""
        clip = _resize(self._centre(frames.flatten(0, 1)), self.coarse_px)
        coarse = self.coarse_head(self._features(clip, len(frames)))
        stack = [_resize(part, self.refine_px) for part in (coarse.float(), self._centre(newest))]
        return self.refine_head(self.refine(torch.cat(stack, 1)))

    def crop(self, frames: Tensor, centres: Tensor, share: float) -> Tensor:
        """The map of a `window`. Gaze may lie anywhere in it, so C3D cannot learn just to answer
        "the middle"."""
        centres = centres.repeat_interleave(frames.shape[1], 0)
        clip = window(self._centre(frames.flatten(0, 1)), centres, share, self.coarse_px)
        return self.crop_head(self._features(clip, len(frames)))

    def _centre(self, frames: Tensor) -> Tensor:
        mean = _resize(self.mean_frame, frames.shape[1])
        return (frames.permute(0, 3, 1, 2).to(mean.dtype) - mean) / GREY_LEVELS

    def _features(self, clip: Tensor, batch: int) -> Tensor:
        return self.enlarge(self.c3d(clip.unflatten(0, (batch, -1))))


def _head(channels: int, level: float) -> nn.Module:
    """It starts out flat, at a level above zero, since ReLU passes no gradient from below."""
    layer = nn.Conv2d(channels, 1, 3, padding=1)
    layer.load_state_dict({"weight": 0.1 * layer.weight, "bias": torch.tensor([level])})
    return nn.Sequential(layer, nn.ReLU())


def _resize(images: Tensor, side_px: int) -> Tensor:
    # Averaging first avoids aliasing, with operators that every compiler has.
    if (factor := images.shape[2] // side_px) > 1:
        images = F.avg_pool2d(images, factor)
    if images.shape[2] == side_px:
        return images
    return F.interpolate(images, (side_px, side_px), mode="bilinear")
