"""Timing the commands on synthetic inputs, start-up included, and two of their inner loops."""

import csv
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from driver_gaze_ros.core.context import PatchStyle, Pixels
from driver_gaze_ros.core.errors import DriverGazeError
from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive, write_synthetic
from driver_gaze_ros.drives.video import VideoWriter
from driver_gaze_ros.networks.header import Inputs
from driver_gaze_ros.streets.load import load_map
from driver_gaze_ros.streets.patches import PatchPainter
from driver_gaze_ros.streets.tracker import Tracker

RATE_HZ = 25

Row = dict[str, Any]

_DECODE = """
import av, sys
for frame in av.open(sys.argv[1]).decode(video=0):
    frame.to_ndarray(format="bgr24")
"""
_OSMNX_LOAD = "import osmnx, sys; graph = osmnx.graph_from_xml(sys.argv[1], retain_all=True)"
_OSMNX_NEAREST = f"""{_OSMNX_LOAD}
import numpy
_, lat, lon = numpy.loadtxt(sys.argv[2], delimiter=",", skiprows=1).T
osmnx.distance.nearest_edges(graph, lon, lat)
"""
_PATCH_DRIVE_S = 60


def camera_frames(
    seed: int, size: tuple[int, int], count: int, *, crossing: bool = False
) -> list[Pixels]:
    """BGR, with sensor noise, so that they cost about as much to compress as a camera's.

    With `crossing`, they are from the demo's drive, while it stands for a pedestrian.
    """
    if crossing:
        drive = SyntheticDrive()
        start_s, end_s, _ = next(stop for stop in drive.stops() if stop[2])
        first = int(drive.stamps_s.searchsorted((start_s + end_s) / 2))
    else:
        drive, first = SyntheticDrive(seed, duration_s=count / RATE_HZ), 0
    random = np.random.default_rng(seed)
    clean = (cv2.resize(drive.render(first + index)[..., ::-1], size) for index in range(count))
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


def measure(seed: int) -> Iterator[Row]:
    for model in ("glance", "mean_prior"):
        _time_command("prepare", "--model", model)
    yield _row(
        "--help", "", _time_command("--help"), "importing Typer", _time_python("import typer")
    )
    for make in (small, large):
        with TemporaryDirectory() as folder:
            inputs = make(Path(folder), seed)
            yield from _maps(inputs)
            yield from _video(inputs)
            if find_spec("lightning"):  # these two come with the train extra
                yield _evaluation(inputs)
                yield _loader(inputs)


def _maps(inputs: SyntheticInputs) -> Iterator[Row]:
    built = inputs.folder / "town.map"
    ours_ms = _time_command("map", "build", inputs.osm, "-o", built)
    size = f"{len(load_map(built).roads)} roads"
    yield _row("map build", size, ours_ms, "OSMnx", _time_python(_OSMNX_LOAD, inputs.osm))
    ours_ms = _time_command(
        "match", inputs.track, "--map", inputs.osm, "-o", inputs.folder / "match.csv"
    )
    osmnx_ms = _time_python(_OSMNX_NEAREST, inputs.osm, inputs.track)
    yield _row("match", f"{inputs.track_s} fixes", ours_ms, "OSMnx's nearest road", osmnx_ms)

    road_map, contexts = load_map(built), []
    tracker, painter = Tracker(road_map), PatchPainter(road_map, PatchStyle())
    for fix in inputs.long_drive.fixes()[:_PATCH_DRIVE_S]:
        tracker.add_fix(fix)
        contexts += [tracker.context(fix.stamp_s + step / RATE_HZ) for step in range(RATE_HZ)]
    poses = [(complex(c.east_m, c.north_m), c.yaw_rad) for c in contexts if c]
    ours_ms = _time_ms(lambda: [painter.roads(*pose) for pose in poses]) / len(poses)
    uncached_ms = _time_ms(lambda: [PatchPainter(road_map, PatchStyle()).roads(*p) for p in poses])
    yield _row("a patch", size, ours_ms, "drawing each anew", uncached_ms / len(poses))


def _video(inputs: SyntheticInputs) -> Iterator[Row]:
    size = "{} s of {}×{}".format(inputs.video_s, *inputs.video_size)
    baseline = "decoding alone", _time_python(_DECODE, inputs.video)
    source = inputs.video, "--track", inputs.track
    yield _row(
        "convert video",
        size,
        _time_command("convert", "video", *source, "-o", inputs.folder / "bag"),
        *baseline,
    )
    predict = "predict", *source, "--map", inputs.folder / "town.map", "-o", inputs.folder / "out"
    yield _row("predict", size, _time_command(*predict), *baseline)


def _evaluation(inputs: SyntheticInputs) -> Row:
    evaluate = "evaluate", inputs.bag, "--map", inputs.bag.with_suffix(".osm")
    ours_ms, eager_ms = _time_command(*evaluate), _time_command(*evaluate, "--backend", "eager")
    return _row("evaluate", f"{inputs.video_s} s of bag", ours_ms, "--backend eager", eager_ms)


def _loader(inputs: SyntheticInputs) -> Row:
    """SCOUT+'s clips and patches."""
    from torch.utils.data import DataLoader

    from driver_gaze_ros.training.bags import BagSource

    source = BagSource(
        source="bags",
        folder=str(inputs.bag.parent),
        training=inputs.bag.name,
        map="{bag}.osm",
        cache=str(inputs.folder / "samples"),
    )
    model_inputs = Inputs((224, 224), clip_length=16, patch=PatchStyle())
    uncached_ms = _time_ms(lambda: source.split(model_inputs))
    samples = source.split(model_inputs).training
    batches = DataLoader(samples, 4, sampler=[(index, None) for index in range(len(samples))])
    ours_ms = _time_ms(lambda: sum(1 for _ in batches))
    clips = len(samples)
    baseline = "from the bag", uncached_ms / clips
    return _row("a training clip", f"{clips} clips", ours_ms / clips, *baseline)


def _row(task: str, size: str, ms: float, baseline: str, baseline_ms: float) -> Row:
    return {"task": task, "input": size, "ms": ms, "baseline": baseline, "baseline_ms": baseline_ms}


def _time_command(*arguments: object) -> float:
    return _time_python("from driver_gaze_ros.cli.main import main; main()", *arguments)


def _time_python(code: str, *arguments: object) -> float:
    def run() -> None:
        command = [sys.executable, "-c", code, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise DriverGazeError(f"A timed command failed: {result.stderr[-500:]}")

    return _time_ms(run)


def _time_ms(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start_s)
