"""What the recurrent core is told at each frame: the paper's g and k."""

import timm
import torch
from torch import Tensor, nn

from driver_gaze_ros.networks.imagenet import Normalise
from driver_gaze_ros.networks.positions import window
from driver_gaze_ros.networks.reinforced.settings import Settings

_SPEED_MPS = 10.0  # to one unit of input
_TURN_RAD = 0.1  # likewise: a clip is too short for much of a turn


class Eye(nn.Module):
    """What a glimpse shows, and where it is."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.variant = settings
        self.encoder = timm.create_model(settings.encoder, num_classes=0)
        features = getattr(self.encoder, "head_hidden_size", self.encoder.num_features)
        self.what = nn.Linear(features, settings.width)  # type: ignore[arg-type]
        self.where = nn.Linear(2, settings.width)
        self.normalise = Normalise()

    def load_pretrained(self) -> None:
        published = timm.create_model(self.variant.encoder, pretrained=True, num_classes=0)
        self.encoder.load_state_dict(published.state_dict())

    def train(self, mode: bool = True) -> "Eye":
        """Keep the batch statistics. Those of one step's glimpses would not be those served."""
        return super().train(False)

    def forward(self, frame: Tensor, location: Tensor) -> Tensor:
        """uint8 RGB (batch, side, side, 3) and a position (batch, 2) → (batch, width)."""
        seen = self.normalise(frame).permute(0, 3, 1, 2)
        if not self.variant.full_frame:
            seen = window(seen, location, self.variant.share, self.variant.glimpse_px)
        return (self.what(self.encoder(seen)) + self.where(location)).relu()


class SpeedAndCourse(nn.Module):
    """A course enters by sine and cosine, so that 359° is next to 1°. It is measured from the
    clip's first known course: gaze follows a turn, not the compass."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.variant = settings
        self.linear = nn.Linear(1 + settings.speed + 2 * settings.course, settings.width)

    def forward(self, travel: Tensor) -> Tensor:
        """(batch, time, 3) → (batch, time, width)"""
        known, speed_mps, yaw_rad = travel.unbind(2)
        features = [known]
        if self.variant.speed:
            features.append(speed_mps / _SPEED_MPS)
        if self.variant.course:
            first = known * (known.cumsum(1) == 1)
            turn_rad = known * (yaw_rad - (first * yaw_rad).sum(1, keepdim=True))
            features += [turn_rad.sin() / _TURN_RAD, turn_rad.cos()]
        return self.linear(torch.stack(features, 2)).relu()
