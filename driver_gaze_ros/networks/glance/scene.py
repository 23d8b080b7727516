"""glance's scene expert: from one frame, where drivers look in it."""

from collections.abc import Sequence

import timm
import torch
from torch import Tensor, nn

from driver_gaze_ros.networks.base import Network, fold_batch_norms, log_normalise
from driver_gaze_ros.networks.header import Inputs

ENCODER = "mobilenetv3_large_100.ra_in1k"


class GlanceScene(Network):
    """A pretrained encoder and a top-down readout, with one output cell for 4×4 pixels.

    It is given no coordinates and no centre prior, so it has to find the road in the picture.
    """

    def __init__(self, frame_size: Sequence[int] = (256, 192), channels: int = 48) -> None:
        super().__init__()
        width, height = frame_size
        if width % 32 or height % 32:
            raise ValueError(f"frame_size must be multiples of 32, not {width}×{height}")
        self.settings = {"frame_size": [width, height], "channels": channels}
        self.inputs = Inputs(frame_size=(width, height))
        self.encoder = _Encoder(pretrained=False)
        self.readout = _Readout(_Encoder.CHANNELS, channels)
        # A Gaussian's logarithm is a parabola, so cubic interpolation of scores keeps peaks round.
        self.enlarge: nn.Module = nn.Upsample(scale_factor=2, mode="bicubic")

    def load_pretrained(self) -> None:
        self.encoder.load_state_dict(_Encoder(pretrained=True).state_dict())

    def optimised_for_inference(self, device: str) -> Network:
        fold_batch_norms(self)
        if device == "cpu":
            width, height = self.settings["frame_size"]
            self.enlarge = _ByMatrices(self.enlarge, height // 8, width // 8)
        return super().optimised_for_inference(device)

    def forward(self, clip: Tensor) -> Tensor:
        """uint8 RGB (batch, 1, height, width, 3) → log density (batch, height / 4, width / 4)."""
        frame = clip[:, -1].permute(0, 3, 1, 2).float()
        scores = self.readout(*self.encoder(_standardise(frame)))
        return log_normalise(self.enlarge(scores.float())[:, 0])


class _Encoder(nn.Module):
    """MobileNetV3 up to its first block at stride 32; the rest would double the weights."""

    CHANNELS = (40, 112, 160)

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        parts = dict(timm.create_model(ENCODER, pretrained=pretrained).named_modules())
        stages = [parts[f"blocks.{index}"] for index in range(5)]
        self.to_8 = nn.Sequential(parts["conv_stem"], parts["bn1"], *stages[:3])
        self.to_16 = nn.Sequential(*stages[3:])
        self.to_32 = parts["blocks.5.0"]
        # Only the deeper pointwise convolutions adapt: they hold most of the weights, and their
        # gradients are cheap enough to train on a CPU.
        for name, parameter in self.named_parameters():
            parameter.requires_grad_("conv_pw" in name and not name.startswith("to_8"))

    def train(self, mode: bool = True) -> "_Encoder":
        """Keep the pretrained batch statistics, which small batches would only disturb."""
        return super().train(False)

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features at strides 8, 16 and 32."""
        fine = self.to_8(frame)
        middle = self.to_16(fine)
        return fine, middle, self.to_32(middle)


class _Readout(nn.Module):
    """Coarse features say where the road leads; finer ones place the peak."""

    def __init__(self, encoder_channels: Sequence[int], wide: int) -> None:
        super().__init__()
        narrow = wide // 2
        self.from_8, self.from_16, self.from_32 = (
            nn.Sequential(nn.Dropout2d(0.1), _convolution(given, wanted, kernel=1))
            for given, wanted in zip(encoder_channels, (narrow, wide, wide), strict=True)
        )
        self.at_32 = nn.Sequential(_convolution(wide, wide), _convolution(wide, wide))
        self.at_16 = nn.Sequential(_convolution(wide, wide, dilation=2), _convolution(wide, narrow))
        self.at_8 = nn.Sequential(_convolution(narrow, narrow), nn.Conv2d(narrow, 1, 3, padding=1))
        self.enlarge = nn.Upsample(scale_factor=2, mode="bilinear")

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        """Scores (batch, 1, rows, columns) at stride 8."""
        features = self.at_32(self.from_32(coarse))
        features = self.at_16(self.from_16(middle) + self.enlarge(features))
        return self.at_8(self.from_8(fine) + self.enlarge(features))


class _ByMatrices(nn.Module):
    """An enlargement as one matrix for each axis. ONNX Runtime's own cubic one is slow."""

    down: Tensor
    across: Tensor

    def __init__(self, enlarge: nn.Module, rows: int, columns: int) -> None:
        super().__init__()
        down, across = (enlarge(torch.eye(n)[None, :, None])[0, :, 0] for n in (rows, columns))
        self.register_buffer("down", down.T)
        self.register_buffer("across", across)

    def forward(self, scores: Tensor) -> Tensor:
        return self.down @ scores @ self.across


def _convolution(given: int, wanted: int, kernel: int = 3, dilation: int = 1) -> nn.Module:
    padding = dilation * (kernel // 2)
    return nn.Sequential(
        nn.Conv2d(given, wanted, kernel, padding=padding, dilation=dilation, bias=False),
        nn.BatchNorm2d(wanted),
        nn.ReLU(),
    )


def _standardise(frame: Tensor) -> Tensor:
    """Take out each frame's own brightness and contrast, so that dusk looks like noon."""
    sample = frame[:, :, ::4, ::4]
    mean = sample.mean((1, 2, 3), keepdim=True)
    deviation = (sample - mean).square().mean((1, 2, 3), keepdim=True).sqrt()
    return (frame - mean) / (deviation + 4)  # 4 grey levels: never magnify mere sensor noise
