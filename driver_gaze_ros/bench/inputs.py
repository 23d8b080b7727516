"""Synthetic inputs for the commands, small and large."""

import csv
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from driver_gaze_ros.core.context import Pixels
from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive, write_synthetic
from driver_gaze_ros.drives.video import VideoWriter

RATE_HZ = 25


def camera_frames(seed: int, size: tuple[int, int], count: int) -> list[Pixels]:
    """BGR, with sensor noise, so that they cost about as much to compress as a camera's."""
    drive, random = SyntheticDrive(seed, duration_s=count / RATE_HZ), np.random.default_rng(seed)
    clean = (cv2.resize(drive.render(index)[..., ::-1], size) for index in range(count))
    return [cv2.add(bgr, random.integers(0, 6, bgr.shape, np.uint8)) for bgr in clean]  # type: ignore[misc]


@dataclass(frozen=True)
class SyntheticInputs:
    """Each file is made when it is first asked for."""

    folder: Path
    seed: int
    video_size: tuple[int, int]
    video_s: int  # and the bag's length
    track_s: int

    @cached_property
    def long_drive(self) -> SyntheticDrive:
        return SyntheticDrive(self.seed, duration_s=self.track_s)

    @cached_property
    def osm(self) -> Path:
        path = self.folder / "town.osm"
        path.write_text(self.long_drive.osm_xml(), encoding="utf-8")
        return path

    @cached_property
    def track(self) -> Path:
        path = self.folder / "track.csv"
        with path.open("w", newline="") as file:
            rows = ((fix.stamp_s, fix.lat, fix.lon) for fix in self.long_drive.fixes())
            csv.writer(file).writerows([("time", "lat", "lon"), *rows])
        return path

    @cached_property
    def video(self) -> Path:
        """One second of driving, played forward and back."""
        second = camera_frames(self.seed, self.video_size, RATE_HZ)
        path = self.folder / "video.mp4"
        with closing(VideoWriter(path)) as writer:
            for index, bgr in zip(range(self.video_s * RATE_HZ), cycle(second + second[::-1])):
                writer.write(bgr, index / RATE_HZ)
        return path

    @cached_property
    def bag(self) -> Path:
        """With gaze, and its map beside it as BAG.osm."""
        drive = SyntheticDrive(self.seed, duration_s=self.video_s, size=(640, 360))
        path = self.folder / "bags" / "01"
        write_synthetic(drive, path)
        return path


def small(folder: Path, seed: int) -> SyntheticInputs:
    return SyntheticInputs(folder, seed, (640, 480), video_s=4, track_s=120)


def large(folder: Path, seed: int) -> SyntheticInputs:
    return SyntheticInputs(folder, seed, (1920, 1080), video_s=40, track_s=7200)
