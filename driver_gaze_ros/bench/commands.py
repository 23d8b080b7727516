"""The commands as a user runs them, start-up included, and the two loops that no command shows."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from driver_gaze_ros.bench import inputs
from driver_gaze_ros.bench.inputs import RATE_HZ, Inputs
from driver_gaze_ros.core.context import PatchStyle
from driver_gaze_ros.core.errors import DriverGazeError
from driver_gaze_ros.networks import header
from driver_gaze_ros.streets.load import load_map
from driver_gaze_ros.streets.patches import PatchPainter
from driver_gaze_ros.streets.tracker import Tracker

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
_PATCHED_S = 60


def measure(seed: int) -> Iterator[Row]:
    for model in ("glance", "mean_prior"):
        _command("prepare", "--model", model)
    yield _row("--help", "", _command("--help"), "importing Typer", _python("import typer"))
    for make in (inputs.small, inputs.large):
        with TemporaryDirectory() as folder:
            given = make(Path(folder), seed)
            yield from _maps(given)
            yield from _footage(given)
            if find_spec("lightning"):  # these two come with the train extra
                yield _evaluation(given)
                yield _loader(given)


def _maps(given: Inputs) -> Iterator[Row]:
    built = given.folder / "town.map"
    ours_ms = _command("map", "build", given.osm, "-o", built)
    size = f"{len(load_map(built).roads)} roads"
    yield _row("map build", size, ours_ms, "OSMnx", _python(_OSMNX_LOAD, given.osm))
    ours_ms = _command("match", given.track, "--map", given.osm, "-o", given.folder / "match.csv")
    peer_ms = _python(_OSMNX_NEAREST, given.osm, given.track)
    yield _row("match", f"{given.track_s} fixes", ours_ms, "OSMnx's nearest road", peer_ms)

    road_map, contexts = load_map(built), []
    tracker, painter = Tracker(road_map), PatchPainter(road_map, PatchStyle())
    for fix in given.long_drive.fixes()[:_PATCHED_S]:
        tracker.add_fix(fix)
        contexts += [tracker.context(fix.stamp_s + step / RATE_HZ) for step in range(RATE_HZ)]
    poses = [(complex(c.east_m, c.north_m), c.yaw_rad) for c in contexts if c]
    ours_ms = _timed(lambda: [painter.roads(*pose) for pose in poses]) / len(poses)
    anew_ms = _timed(lambda: [PatchPainter(road_map, PatchStyle()).roads(*p) for p in poses])
    yield _row("a patch", size, ours_ms, "drawing each anew", anew_ms / len(poses))


def _footage(given: Inputs) -> Iterator[Row]:
    size = "{} s of {}×{}".format(given.video_s, *given.video_size)
    floor = "decoding alone", _python(_DECODE, given.video)
    source = given.video, "--track", given.track
    yield _row(
        "convert video",
        size,
        _command("convert", "video", *source, "-o", given.folder / "bag"),
        *floor,
    )
    predict = "predict", *source, "--map", given.folder / "town.map", "-o", given.folder / "out"
    yield _row("predict", size, _command(*predict), *floor)


def _evaluation(given: Inputs) -> Row:
    evaluate = "evaluate", given.bag, "--map", given.bag.with_suffix(".osm")
    ours_ms, eager_ms = _command(*evaluate), _command(*evaluate, "--backend", "eager")
    return _row("evaluate", f"{given.video_s} s of bag", ours_ms, "--backend eager", eager_ms)


def _loader(given: Inputs) -> Row:
    """SCOUT+'s clips and patches."""
    from torch.utils.data import DataLoader

    from driver_gaze_ros.training.bags import BagSource

    source = BagSource(
        source="bags",
        folder=str(given.bag.parent),
        training=given.bag.name,
        map="{bag}.osm",
        cache=str(given.folder / "samples"),
    )
    wanted = header.Inputs((224, 224), clip_length=16, patch=PatchStyle())
    uncached_ms = _timed(lambda: source.split(wanted))
    samples = source.split(wanted).training
    batches = DataLoader(samples, 4, sampler=[(index, None) for index in range(len(samples))])
    ours_ms = _timed(lambda: sum(1 for _ in batches))
    each_ms = ours_ms / len(samples), uncached_ms / len(samples)
    return _row("a training clip", f"{len(samples)} clips", each_ms[0], "from the bag", each_ms[1])


def _row(task: str, size: str, ms: float, baseline: str, baseline_ms: float) -> Row:
    return {"task": task, "input": size, "ms": ms, "baseline": baseline, "baseline_ms": baseline_ms}


def _command(*arguments: object) -> float:
    return _python("from driver_gaze_ros.cli.main import main; main()", *arguments)


def _python(code: str, *arguments: object) -> float:
    def run() -> None:
        command = [sys.executable, "-c", code, *map(str, arguments)]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise DriverGazeError(f"A timed command failed: {result.stderr[-500:]}")

    return _timed(run)


def _timed(work: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start_s)
