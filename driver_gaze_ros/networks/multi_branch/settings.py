"""Multi-branch's settings. The defaults are the published network."""

from collections.abc import Sequence
from dataclasses import dataclass

from driver_gaze_ros.networks.header import Inputs, Video

BRANCHES = {"image": "video", "flow": "flow", "segmentation": "classes"}  # and the input of each
C3D_STRIDE = 8


@dataclass(frozen=True)
class Settings:
    branches: Sequence[str] = tuple(BRANCHES)
    segmenter: str = "nvidia/segformer-b0-finetuned-cityscapes-1024-1024"
    clip_length: int = Video.length
    clip_rate_hz: float = Video.rate_hz
    clip_px: int = Video.size_px  # what the crop stream cuts from
    classes_px: int = Video.classes_px
    coarse_px: int = 112  # what C3D sees: the whole clip, or a crop of it
    refine_px: int = 448
    width: int = 64  # C3D's first channels, which double three times
    refine_width: int = 32  # which halves twice
    output_stride: int = 4  # refined pixels, each way, to a cell of the density

    def __post_init__(self) -> None:
        if not self.branches or set(self.branches) - set(BRANCHES):
            raise ValueError(f"branches must be a list of some of {', '.join(BRANCHES)}")
        if "segmentation" in self.branches and not self.segmenter:
            raise ValueError("the segmentation branch needs a segmenter")
        if self.coarse_px % C3D_STRIDE or not 0 < self.coarse_px <= self.clip_px:
            raise ValueError(f"coarse_px must be a multiple of {C3D_STRIDE}, up to clip_px")
        if self.output_stride < 1 or self.refine_px % self.output_stride:
            raise ValueError("output_stride must divide refine_px")
        if self.clip_length < 4 or self.refine_width < 4:
            raise ValueError("clip_length and refine_width must be 4 or more")

    @property
    def inputs(self) -> Inputs:
        """`clip` is the newest frame alone, in the detail that the image branch refines on."""
        colour = "image" in self.branches
        video = Video(
            self.clip_px,
            self.clip_length,
            self.clip_rate_hz,
            colour=colour,
            flow="flow" in self.branches,
            segmenter=self.segmenter if "segmentation" in self.branches else "",
            classes_px=self.classes_px,
        )
        return Inputs((self.refine_px, self.refine_px) if colour else None, video=video)
