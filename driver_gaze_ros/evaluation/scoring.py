"""Playing one bag through the served code, and scoring what comes out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice, tee

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from driver_gaze_ros.core.context import Fix, Floats, Velocity
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.playback import MONITORED, Playback
from driver_gaze_ros.drives.truth import Truth, read_truth
from driver_gaze_ros.evaluation import metrics
from driver_gaze_ros.evaluation.inattention import Tally
from driver_gaze_ros.evaluation.plan import GRID, Plan
from driver_gaze_ros.evaluation.subsets import SUBSETS
from driver_gaze_ros.inference.predictor import Predictor
from driver_gaze_ros.monitor.monitor import Monitor
from driver_gaze_ros.networks.positions import distance, gaze_point
from driver_gaze_ros.streets.load import load_map

NAMES = (*metrics.NAMES, "l2")
PREDICTORS = ("model", "mean_map", "gaussian")
# The spread of gaze about the frame's centre in DR(eye)VE's training runs, 1 to 34.
GAUSSIAN_SIGMA = (0.114, 0.105)  # as shares of the width and the height

_BATCH_CELLS = 100_000  # small grids are scored several frames at a time, within the CPU's cache


@dataclass(frozen=True, eq=False)
class Run:
    """One bag's scored frames."""

    truth_source: str
    scores: Floats  # (frames, PREDICTORS, NAMES)
    members: NDArray[np.bool_]  # (frames, SUBSETS)
    tally: Tally


class Scorer:
    """Loads the models and the map once, for any number of bags."""

    def __init__(self, plan: Plan) -> None:
        self._protocol = protocol = plan.protocol
        entrants = plan.model, plan.baseline
        config = protocol.rig
        self.predictors = [
            Predictor(
                entrant.checkpoint,
                fov_deg=config.fov_deg,
                straight_ahead=config.straight_ahead,
                traffic_side="left" if config.left_hand_traffic else "right",
                device=protocol.device,
                backend=protocol.backend,
            )
            for entrant in entrants
        ]
        self.backends = [predictor.backend for predictor in self.predictors]
        self._load_map = lru_cache(maxsize=1)(load_map)
        self._gaussian = centred_gaussian(protocol.grid)
        torch.set_num_threads(1)  # cores are shared out by bag

    def __call__(self, bag: Bag, on_frame: Callable[[], None]) -> tuple[Run, Floats]:
        """The run, and its summed maps: (SUBSETS, truth and PREDICTORS, rows, columns of GRID)."""
        columns, rows = self._protocol.grid
        truth = read_truth(bag, self._protocol.grid)
        tally = Tally()
        samples = self._samples(bag, truth, tally, on_frame)
        # Allocated once: small arrays kept between large maps would fragment the heap.
        most, count = len(truth.stamps_s) // self._protocol.every + 1, 0
        scores = np.zeros((most, len(PREDICTORS), len(NAMES)))
        members = np.zeros((most, len(SUBSETS)), bool)
        map_sums = torch.zeros(len(SUBSETS), 1 + len(PREDICTORS), *GRID[::-1])
        while batch := list(islice(samples, max(_BATCH_CELLS // (rows * columns), 1))):
            held, truths, point, *densities = (
                torch.from_numpy(np.stack(c)) for c in zip(*batch, strict=True)
            )
            model, mean_map = (metrics.to_density(d.log(), (rows, columns)) for d in densities)
            predicted = model, mean_map, self._gaussian.expand_as(truths)
            new = slice(count, count := count + len(batch))
            points = [gaze_point(each) for each in predicted]
            points[0] = point if point.numel() else points[0]
            scores[new] = np.stack(
                [_score(*each, truths, mean_map) for each in zip(predicted, points, strict=True)], 1
            )
            members[new] = held.numpy()
            small = F.interpolate(torch.stack([truths, *predicted], 1), GRID[::-1], mode="bilinear")
            map_sums += torch.tensordot(held.T.float(), metrics.normalise(small), 1)
        return Run(truth.source, scores[:count], members[:count], tally), map_sums.numpy()

    def _samples(
        self, bag: Bag, truth: Truth, tally: Tally, on_frame: Callable[[], None]
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """For each scored frame: its subsets, its truth, the model's own point if it names one,
        and the two models' densities. `tally` gets the monitor's verdict on every frame."""
        protocol = self._protocol
        road_map = self._load_map(path) if (path := protocol.map_for(bag)) else None
        pixels = any(predictor.inputs.needs_frames for predictor in self.predictors)
        drive = bag.drive(MONITORED, pixels=pixels)
        # The models keep in step, so the bag is read once and only its latest frames are held.
        playbacks = []
        for events, predictor, monitor in zip(
            tee(drive.events), self.predictors, (Monitor(), None), strict=True
        ):
            if not (protocol.gps and predictor.inputs.needs_context):
                events = (event for event in events if not isinstance(event[1], Fix | Velocity))
            predictor.reset(road_map)
            copy = replace(drive, events=events)
            playbacks.append(Playback(copy, predictor, protocol.every, monitor))

        for model, mean_map in zip(*playbacks, strict=True):
            index = truth.index_at(model.state.frame.stamp_s)
            if model.monitor:
                tally.add(model.monitor, truth.labels_at(index))
            if not (model.prediction and mean_map.prediction):
                continue
            on_frame()
            if (density := truth.map_at(index)) is not None:
                labels = bag.notes | truth.labels_at(index)
                held = np.array([subset.holds(labels) for subset in SUBSETS])
                point = model.prediction.outputs.get("point", np.empty(0))
                yield held, density, point, model.prediction.density, mean_map.prediction.density


def centred_gaussian(grid: tuple[int, int]) -> Tensor:
    """A density (rows, columns) on a grid of (columns, rows)."""
    across, down = (
        torch.softmax(-0.5 * (((torch.arange(cells) + 0.5) / cells - 0.5) / sigma) ** 2, 0)
        for cells, sigma in zip(grid, GAUSSIAN_SIGMA, strict=True)
    )
    return torch.outer(down, across)


def _score(predicted: Tensor, points: Tensor, truths: Tensor, mean_map: Tensor) -> Floats:
    """(frames, NAMES)"""
    scores = metrics.score(predicted, truths, mean_map) | {"l2": distance(points, truths)}
    return torch.stack([scores[name] for name in NAMES], 1).double().numpy()
