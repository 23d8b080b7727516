"""Playing runs through the predictor, in this process or in several, and scoring each frame."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import tee
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from driver_gaze_ros.core.context import Fix, Floats, Signal
from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.drive import Drive
from driver_gaze_ros.drives.playback import MONITORED, Playback
from driver_gaze_ros.drives.truth import read_truth
from driver_gaze_ros.evaluation import metrics
from driver_gaze_ros.evaluation.inattention import Tally
from driver_gaze_ros.evaluation.plan import GRID, SUBSETS, Clip, Plan, Run, ScoredModel
from driver_gaze_ros.inference.predictor import Prediction, Predictor
from driver_gaze_ros.inference.preprocessor import NO_GPS
from driver_gaze_ros.monitor.monitor import Monitor
from driver_gaze_ros.networks.base import distance, gaze_point
from driver_gaze_ros.streets.load import load_map
from driver_gaze_ros.streets.road_map import RoadMap

METRICS = (*metrics.NAMES, "l2")
METHODS = ("model", "mean_map", "gaussian")
MAPPED_SUBSETS = ("all", "turn_left", "turn_right", "yield")  # whose mean maps the page shows
# The spread of gaze about the frame's centre in DR(eye)VE's training runs, 1 to 34.
GAUSSIAN_SIGMA = (0.114, 0.105)  # as fractions of the width and the height

_BATCH_CELLS = 100_000  # small grids are scored several frames at a time, within the CPU's cache
_POLL_S = 0.2

OnFrame = Callable[[], None]


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """`warnings` are those that the live graph would have raised."""

    truth_source: str
    scores: Floats  # (frames, METHODS, METRICS)
    in_subset: NDArray[np.bool_]  # (frames, SUBSETS)
    map_sums: dict[str, Floats]  # by subset: (ground truth and METHODS, rows, columns of GRID)
    tally: Tally
    warnings: list[str]


class Scorer:
    """Loads the models and the map once, for any number of runs."""

    def __init__(self, plan: Plan) -> None:
        self._protocol, self._every = plan.protocol, plan.every
        self.model, self._baseline = self._load(plan.model), self._load(plan.baseline)
        self._load_map = lru_cache(maxsize=1)(load_map)
        torch.set_num_threads(1)  # cores are shared out by run

    def score(self, run: Run, on_frame: OnFrame) -> ScoredRun:
        """Calls `on_frame` after each prediction."""
        if isinstance(run, Bag):
            return self._score_bag(run, on_frame)
        return self._score_clip(run, on_frame)

    def _load(self, model: ScoredModel) -> Predictor:
        protocol = self._protocol
        return Predictor(
            model.checkpoint,
            fov_deg=protocol.fov_deg,
            straight_ahead=protocol.straight_ahead,
            traffic_side=protocol.traffic_side,
            device=protocol.device,
            backend=protocol.backend,
        )

    def _score_bag(self, bag: Bag, on_frame: OnFrame) -> ScoredRun:
        truth = read_truth(bag, self._protocol.grid, self.model.preprocessor.config.straight_ahead)
        table = _ScoreTable(self._protocol.grid, len(truth.stamps_s) // self._every + 1)
        tally = Tally()
        map_path = self._protocol.map_for(bag)
        road_map = self._load_map(map_path) if map_path else None
        pixels = self.model.inputs.needs_frames or self._baseline.inputs.needs_frames
        playbacks = self._play(bag.drive(MONITORED, pixels=pixels), road_map, Monitor())

        for frame, baseline in zip(*playbacks, strict=True):
            index = truth.index_at(frame.state.frame.stamp_s)
            labels = truth.labels_at(index)
            if frame.monitor:
                tally.add(frame.monitor, labels)
            if frame.prediction and baseline.prediction:
                on_frame()
                density = truth.map_at(index)
                table.add(frame.prediction, baseline.prediction, density, bag.notes | labels)
        has_gps = self._protocol.gps and "fix" in bag.topics
        return table.finish(truth.source, tally, bag.damage + _warnings(playbacks[0], has_gps))

    def _score_clip(self, clip: Clip, on_frame: OnFrame) -> ScoredRun:
        grid = self._protocol.grid
        table = _ScoreTable(grid, len(clip.stills) // self._every + 1)
        playbacks = self._play(clip.drive(self._protocol.fps))
        for frame, baseline in zip(*playbacks, strict=True):
            if frame.prediction and baseline.prediction:
                on_frame()
                density = clip.stills[frame.index].ground_truth(frame.state.frame.size, grid)
                table.add(frame.prediction, baseline.prediction, density, {})

        warnings = _warnings(playbacks[0], has_gps=False)
        if table.without_truth and len(clip.stills) > 1:
            warnings.append(f"Frames with a blank map are not scored: {table.without_truth:,}.")
        return table.finish(clip.truth_source, Tally(), warnings)

    def _play(
        self, drive: Drive, road_map: RoadMap | None = None, monitor: Monitor | None = None
    ) -> list[Playback]:
        """The model's playback and the baseline's, each with no memory of earlier runs.

        Iterate them in step: the drive is then read once, and only its latest frames are held.
        """
        playbacks = []
        for predictor, events in zip((self.model, self._baseline), tee(drive.events), strict=True):
            if self._protocol.gps and predictor.inputs.needs_context:
                predictor.reset(road_map)
            else:
                predictor.reset()
                events = (event for event in events if not isinstance(event[1], Fix | Signal))
            own_monitor = monitor if predictor is self.model else None
            own_drive = replace(drive, events=events)
            playbacks.append(Playback(own_drive, predictor, self._every, own_monitor))
        return playbacks


def _warnings(playback: Playback, has_gps: bool) -> list[str]:
    """A run with no GPS at all is named once, among the result's caveats."""
    return [text for text in playback.warnings() if has_gps or not text.startswith(NO_GPS)]


class _ScoreTable:
    """Collects one run's predictions, and scores them in batches."""

    def __init__(self, grid: tuple[int, int], max_frames: int) -> None:
        self.without_truth = 0  # frames
        self._gaussian = centred_gaussian(grid)
        self._batch: list[tuple[Floats, Floats, Floats, Floats | None]] = []
        self._batch_size = max(_BATCH_CELLS // self._gaussian.numel(), 1)
        # Allocated once: small arrays kept between large maps would fragment the heap.
        self._scores = np.zeros((max_frames, len(METHODS), len(METRICS)))
        self._in_subset = np.zeros((max_frames, len(SUBSETS)), bool)
        self._count = 0
        self._map_sums: dict[str, Floats] = {}

    def add(
        self,
        model: Prediction,
        baseline: Prediction,
        truth: Floats | None,
        labels: Mapping[str, str],
    ) -> None:
        if truth is None or not truth.any():
            self.without_truth += 1
            return
        self._in_subset[self._count] = [subset.contains(labels) for subset in SUBSETS]
        self._count += 1
        self._batch.append((truth, model.density, baseline.density, model.outputs.get("point")))
        if len(self._batch) == self._batch_size:
            self._score_batch()

    def finish(self, truth_source: str, tally: Tally, warnings: list[str]) -> ScoredRun:
        if self._batch:
            self._score_batch()
        scores, in_subset = self._scores[: self._count], self._in_subset[: self._count]
        return ScoredRun(truth_source, scores, in_subset, self._map_sums, tally, warnings)

    def _score_batch(self) -> None:
        *maps, own_points = zip(*self._batch, strict=True)
        truth, model, mean_map = (torch.from_numpy(np.stack(each)) for each in maps)
        model = metrics.to_density(model.log(), truth.shape[1:])
        mean_map = metrics.to_density(mean_map.log(), truth.shape[1:])
        densities = model, mean_map, self._gaussian.expand_as(truth)
        rows = slice(self._count - len(truth), self._count)
        self._batch = []

        points = [gaze_point(density) for density in densities]
        # Reinforced Attention names a point of its own, except on frames that show no road.
        for row, point in enumerate(own_points):
            if point is not None:
                points[0][row] = torch.tensor(point)
        for column, (density, point) in enumerate(zip(densities, points, strict=True)):
            scores = metrics.score(density, truth, mean_map) | {"l2": distance(point, truth)}
            self._scores[rows, column] = torch.stack([scores[name] for name in METRICS], 1).numpy()

        resized = F.interpolate(torch.stack([truth, *densities], 1), GRID[::-1], mode="bilinear")
        all_maps = metrics.normalise(resized).numpy()
        for subset, members in zip(SUBSETS, self._in_subset[rows].T, strict=True):
            if subset.name in MAPPED_SUBSETS and members.any():
                total = all_maps[members].sum(0)
                self._map_sums[subset.name] = self._map_sums.get(subset.name, 0) + total


def centred_gaussian(grid: tuple[int, int]) -> Tensor:
    """A density (rows, columns) on a grid of (columns, rows)."""
    profiles = []
    for cells, sigma in zip(grid, GAUSSIAN_SIGMA, strict=True):
        from_centre = (torch.arange(cells) + 0.5) / cells - 0.5
        profiles.append(torch.softmax(-0.5 * (from_centre / sigma) ** 2, 0))
    across, down = profiles
    return torch.outer(down, across)


def score_in_parallel(plan: Plan, jobs: int, advance: Callable[[int], None]) -> Iterator[ScoredRun]:
    """Each run's scores, in order. `advance` is called with the number of new predictions.

    The workers are processes, because reading bags and map matching hold the GIL.
    """
    context = multiprocessing.get_context("spawn")  # ONNX Runtime and CUDA do not survive a fork
    done, stopping = context.Value("q", 0), context.Event()
    reported = 0
    with ProcessPoolExecutor(jobs, context, _start_worker, (plan, done, stopping)) as pool:
        try:
            pending = deque(pool.submit(_score_in_worker, run) for run in plan.runs.values())
            while pending:
                if wait([pending[0]], _POLL_S).done:
                    yield pending.popleft().result()
                new = done.value - reported
                advance(new)
                reported += new
        except BrokenProcessPool as error:
            raise ModelError("A worker died, perhaps out of memory. Pass fewer --jobs.") from error
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)


_worker_score: Callable[[Run], ScoredRun]  # set in each worker process


def _start_worker(plan: Plan, done: "Synchronized[int]", stopping: Event) -> None:
    global _worker_score
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C

    def on_frame() -> None:
        if stopping.is_set():
            raise CancelledError
        with done.get_lock():
            done.value += 1

    _worker_score = partial(Scorer(plan).score, on_frame=on_frame)


def _score_in_worker(run: Run) -> ScoredRun:
    return _worker_score(run)
