"""From a plan to its result: the document that `--json` writes."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.errors import InputError, ModelError
from driver_gaze_ros.evaluation.bootstrap import interval
from driver_gaze_ros.evaluation.inattention import summarise_monitor
from driver_gaze_ros.evaluation.plan import Plan, listed, refuse_mixed_truth
from driver_gaze_ros.evaluation.provenance import provenance
from driver_gaze_ros.evaluation.scoring import NAMES, PREDICTORS, Run, Scorer
from driver_gaze_ros.evaluation.subsets import SUBSETS
from driver_gaze_ros.evaluation.workers import score_in_parallel

LOWER_IS_BETTER = ("kld", "kld_paper", "l2")
_MAX_DEFAULT_JOBS = 8

Json = dict[str, Any]


@dataclass(frozen=True)
class Result:
    document: Json
    mean_maps: dict[str, Floats]  # by subset: (truth and PREDICTORS, rows, columns)


def evaluate(
    plan: Plan, jobs: int | None = None, advance: Callable[[int], None] = lambda frames: None
) -> Result:
    # Made here even when workers score, so that faults show early and ONNX is exported once.
    scorer = Scorer(plan)
    backend = scorer.backends[0]
    cores = min(os.cpu_count() or 1, _MAX_DEFAULT_JOBS) if backend.device == "cpu" else 1
    if (jobs := min(jobs or cores, len(plan.bags))) > 1:
        scored = score_in_parallel(plan, jobs, advance)
    else:
        scored = (scorer(bag, lambda: advance(1)) for bag in plan.bags.values())

    runs: dict[str, Run] = {}
    map_sums = np.zeros(())
    for name, (run, maps) in zip(plan.bags, scored, strict=True):
        runs[name], map_sums = run, map_sums + maps
    _check(runs)

    subsets: dict[str, Json] = {}
    mean_maps = {}
    for number, subset in enumerate(SUBSETS):
        scores = [run.scores[run.members[:, number]] for run in runs.values()]
        if summary := summarise(scores, plan.protocol.seed):
            subsets.setdefault(subset.group, {})[subset.name] = summary
            mean_maps[subset.name] = map_sums[number] / summary["frames"]
    monitor = summarise_monitor([run.tally for run in runs.values()], plan.protocol.seed)
    document = {
        **{name: score["mean"] for name, score in subsets["overall"]["all"]["model"].items()},
        "inattention_auc": monitor and monitor["auc"],
        "monitor": monitor,
        **provenance(plan, runs, backend),
        "subsets": subsets,
        "runs": {name: summarise([run.scores]) for name, run in runs.items() if len(run.scores)},
    }
    return Result(document, mean_maps)


def summarise(runs: list[Floats], seed: int = 0) -> Json | None:
    """Means and intervals of each run's scores (frames, PREDICTORS, NAMES); None without frames.

    `gain` is the model's lead over the mean map on the same frames, and is positive when it wins.
    """
    if not (runs := [scores for scores in runs if len(scores)]):
        return None
    counts = np.array([len(scores) for scores in runs])
    sums = np.array([scores.sum(0) for scores in runs])
    gains = (sums[:, 0] - sums[:, 1]) * np.where(np.isin(NAMES, LOWER_IS_BETTER), -1, 1) + 0.0
    sums = np.concatenate([sums, gains[:, None]], 1)
    means, bounds = sums.sum(0) / counts.sum(), interval(sums, counts, seed)
    return {
        "frames": int(counts.sum()),
        "runs": len(runs),
        **{
            predictor: {
                name: {
                    "mean": float(means[row, column]),
                    "interval": None if bounds is None else bounds[:, row, column].tolist(),
                }
                for column, name in enumerate(NAMES)
            }
            for row, predictor in enumerate((*PREDICTORS, "gain"))
        },
        "runs_won": dict(zip(NAMES, (gains > 0).sum(0).tolist(), strict=True)),
    }


def _check(runs: dict[str, Run]) -> None:
    # Again, since a bag without notes tells its source only once it has been read.
    refuse_mixed_truth({name: run.truth_source for name, run in runs.items()})
    if not any(len(run.scores) for run in runs.values()):
        raise InputError(
            f"No frame of {listed(runs)} has ground truth. Stamp gaze on the camera's clock."
        )
    if broken := [name for name, run in runs.items() if not np.isfinite(run.scores).all()]:
        raise ModelError(f"A prediction on {listed(broken)} is not a number. Check the weights.")
