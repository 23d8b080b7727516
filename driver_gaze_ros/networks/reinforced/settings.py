"""Reinforced Attention's settings. The defaults are the paper's, where it gives any."""

from dataclasses import dataclass

from driver_gaze_ros.networks.header import Video


@dataclass(frozen=True)
class Settings:
    speed: bool = True
    course: bool = True
    full_frame: bool = False  # the plain RNN that the paper compares with
    encoder: str = "resnet50.a1_in1k"  # any of timm's
    width: int = 256
    clip_length: int = Video.length
    clip_rate_hz: float = Video.rate_hz
    clip_px: int = Video.size_px
    glimpse_px: int = 64
    exploration: float = 0.15  # the deviation of the sampler's choices while it trains

    def __post_init__(self) -> None:
        if not 0 < self.glimpse_px <= self.clip_px:
            raise ValueError("glimpse_px must be from 1 to clip_px")
        if self.exploration <= 0:
            raise ValueError("exploration must be above 0")

    @property
    def video(self) -> Video:
        travel = self.speed or self.course
        return Video(self.clip_px, self.clip_length, self.clip_rate_hz, travel=travel)

    @property
    def share(self) -> float:
        """Of the frame's side, that a glimpse spans."""
        return 1.0 if self.full_frame else self.glimpse_px / self.clip_px
