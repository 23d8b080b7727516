"""From a plan to the document that `--json` writes: the scores, the protocol and the caveats."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.errors import InputError, ModelError
from driver_gaze_ros.drives.synthetic.drive import SYNTHETIC
from driver_gaze_ros.evaluation import bootstrap
from driver_gaze_ros.evaluation.inattention import summarise_monitor
from driver_gaze_ros.evaluation.plan import (
    SUBSETS,
    Plan,
    ScoredModel,
    join_names,
    refuse_mixed_truth,
)
from driver_gaze_ros.evaluation.scoring import (
    GAUSSIAN_SIGMA,
    METHODS,
    METRICS,
    ScoredRun,
    Scorer,
    score_in_parallel,
)
from driver_gaze_ros.inference.predictor import Predictor
from driver_gaze_ros.report.html import hide_folders

LOWER_IS_BETTER = ("kld", "kld_paper", "l2")
_MAX_DEFAULT_JOBS = 8
_IMAGES_PER_JOB = 200  # fewer are scored sooner than a worker starts

_CAVEAT_FOR_MARK = {
    "synthetic": "Synthetic drives, whose scores say nothing about real drivers: {}.",
    "future_velocity": "The velocity in these bags is non-causal, unlike a vehicle's: {}.",
    "trained_on": "The model was trained on these bags, which flatters it: {}.",
    "baseline_trained_on": "The mean map was made from these bags, which flatters it: {}.",
    "unscored": "These have no ground truth, and are not scored: {}.",
}

Json = dict[str, Any]


@dataclass(frozen=True)
class Result:
    document: Json
    mean_maps: dict[str, Floats]  # by subset: (ground truth and METHODS, rows, columns)


def evaluate(
    plan: Plan, jobs: int | None = None, advance: Callable[[int], None] = lambda frames: None
) -> Result:
    """`advance` is called with the number of new predictions."""
    # Made here even when workers score, so that errors show early and ONNX is exported once.
    scorer = Scorer(plan)
    jobs = min(jobs or _default_jobs(plan, scorer.model), len(plan.runs))
    if jobs > 1:
        scored = score_in_parallel(plan, jobs, advance)
    else:
        scored = (scorer.score(run, lambda: advance(1)) for run in plan.runs.values())

    runs: dict[str, ScoredRun] = {}
    map_sums: dict[str, Floats] = {}
    for name, run in zip(plan.runs, scored, strict=True):
        for subset_name, total in run.map_sums.items():
            map_sums[subset_name] = map_sums.get(subset_name, 0) + total
        runs[name] = replace(run, map_sums={})  # thousands of runs' maps would fill the memory
    _check(plan, runs)

    subsets: dict[str, Json] = {}
    mean_maps = {}
    for column, subset in enumerate(SUBSETS):
        scores = [run.scores[run.in_subset[:, column]] for run in runs.values()]
        if summary := summarise(scores, plan.protocol.seed):
            subsets.setdefault(subset.group, {})[subset.name] = summary
            if subset.name in map_sums:
                mean_maps[subset.name] = map_sums[subset.name] / summary["frames"]

    monitor = summarise_monitor([run.tally for run in runs.values()], plan.protocol.seed)
    marks, warnings = _marks(plan, runs), _warnings(plan, runs)
    document = {
        **{name: score["mean"] for name, score in subsets["overall"]["all"]["model"].items()},
        "inattention_auc": monitor and monitor["auc"],
        "monitor": monitor,
        "model": _describe_model(plan.model),
        "baseline": _describe_model(plan.baseline),
        "protocol": _describe_protocol(plan, scorer.model, runs),
        "marks": marks,
        "caveats": [*_input_caveats(plan), *_group_warnings(warnings), *_caveats(plan, marks)],
        "warnings": warnings,
        "credits": _credits(plan),
        "subsets": subsets,
        "runs": {name: summarise([run.scores]) for name, run in runs.items() if len(run.scores)},
    }
    return Result(document, mean_maps)


def summarise(runs: list[Floats], seed: int = 0) -> Json | None:
    """Means and intervals of the runs' scores, each (frames, METHODS, METRICS). None if empty.

    `gain` is the model's lead over the mean map on the same frames, and is positive when it wins.
    """
    runs = [scores for scores in runs if len(scores)]
    if not runs:
        return None
    counts = np.array([len(scores) for scores in runs])
    sums = np.array([scores.sum(0) for scores in runs])
    model, mean_map = sums[:, 0], sums[:, 1]
    gains = np.where(np.isin(METRICS, LOWER_IS_BETTER), mean_map - model, model - mean_map)
    sums = np.concatenate([sums, gains[:, None]], 1)
    means = sums.sum(0) / counts.sum()
    bounds = bootstrap.mean_interval(sums, counts, seed)

    summary: Json = {"frames": int(counts.sum()), "runs": len(runs)}
    for row, method in enumerate((*METHODS, "gain")):
        summary[method] = {
            metric: {
                "mean": float(means[row, column]),
                "interval": None if bounds is None else bounds[:, row, column].tolist(),
            }
            for column, metric in enumerate(METRICS)
        }
    summary["runs_won"] = dict(zip(METRICS, (gains > 0).sum(0).tolist(), strict=True))
    return summary


def _default_jobs(plan: Plan, predictor: Predictor) -> int:
    if predictor.backend.device != "cpu":
        return 1
    cores = min(os.cpu_count() or 1, _MAX_DEFAULT_JOBS)
    return cores if plan.bags else min(cores, ceil(plan.prediction_count / _IMAGES_PER_JOB))


def _check(plan: Plan, runs: Mapping[str, ScoredRun]) -> None:
    # Again, since a bag without notes shows its source only once it has been read.
    refuse_mixed_truth({name: run.truth_source for name, run in runs.items()})
    if not any(len(run.scores) for run in runs.values()):
        advice = "Stamp gaze on the camera's clock." if plan.bags else "Their maps are blank."
        raise InputError(f"No frame of {join_names(runs)} has ground truth. {advice}")
    if broken := [name for name, run in runs.items() if not np.isfinite(run.scores).all()]:
        raise ModelError(f"A prediction on {join_names(broken)} is NaN. Check the weights.")


def _describe_model(model: ScoredModel) -> Json:
    return {
        "name": model.name,
        "architecture": model.header.architecture,
        "sha256": hashlib.sha256(model.checkpoint.read_bytes()).hexdigest(),
        "context_expert_only": model.context_expert_only,
    }


def _describe_protocol(plan: Plan, predictor: Predictor, runs: Mapping[str, ScoredRun]) -> Json:
    protocol = plan.protocol
    return {
        "truth": next(iter(runs.values())).truth_source,
        "unit": plan.unit,
        "frames": predictor.inputs.needs_frames,
        "gps": protocol.gps and bool(plan.bags),
        "map": protocol.map_path and protocol.map_path.name,
        "every": plan.every,
        "fps": protocol.fps if plan.unit == "clip" else None,
        "grid": protocol.grid,
        "rig": asdict(predictor.preprocessor.config),
        "backend": predictor.backend.name,
        "device": predictor.backend.device,
        "gaussian_sigma": GAUSSIAN_SIGMA,
        "confidence": bootstrap.CONFIDENCE,
        "resamples": bootstrap.RESAMPLES,
        "seed": protocol.seed,
    }


def _credits(plan: Plan) -> list[str]:
    credited = [bag.notes for bag in plan.bags.values() if {"credit", "terms"} <= set(bag.notes)]
    return sorted({f"{notes['credit']} ({notes['terms']})" for notes in credited})


def _marks(plan: Plan, runs: Mapping[str, ScoredRun]) -> dict[str, list[str]]:
    """The runs to which each caveat applies."""

    def noted(key: str, value: str) -> list[str]:
        return [name for name, bag in plan.bags.items() if bag.notes.get(key) == value]

    def trained_on(model: ScoredModel) -> list[str]:
        training_bags = model.header.notes.get("trained_on", ())
        return [name for name, bag in plan.bags.items() if bag.name in training_bags]

    return {
        "synthetic": noted("source", SYNTHETIC),
        "future_velocity": noted("future_velocity", "yes"),
        "trained_on": trained_on(plan.model),
        "baseline_trained_on": trained_on(plan.baseline),
        "unscored": [name for name, run in runs.items() if not len(run.scores)],
    }


def _warnings(plan: Plan, runs: Mapping[str, ScoredRun]) -> dict[str, list[str]]:
    paths = [plan.model.checkpoint, *(bag.path for bag in plan.bags.values())]
    return {
        name: [hide_folders(warning, paths) for warning in run.warnings]
        for name, run in runs.items()
        if run.warnings
    }


def _group_warnings(warnings: Mapping[str, list[str]]) -> Iterator[str]:
    """Warnings that differ only in their numbers are given once, with the names of their runs."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for name, texts in warnings.items():
        for text in texts:
            groups[re.sub(r"\d[\d,.]*", "", text)].setdefault(name, text)
    for group in groups.values():
        first, *others = group
        likewise = f" Likewise in {join_names(others)}." if others else ""
        yield f"{first}: {group[first]}{likewise}"


def _input_caveats(plan: Plan) -> Iterator[str]:
    """What the model would have read, and did not get."""
    for model in (plan.model, plan.baseline):
        if model.context_expert_only:
            yield (
                f"The bags have no images, so {model.name} was scored as its context expert "
                "alone. These are not the scores of the whole model with a camera."
            )
    inputs = plan.model.header.inputs
    if plan.unit == "image" and inputs.clip_length > 1:
        yield "The model reads clips, and saw no motion in these single images."
    if not inputs.needs_context:
        return
    if not plan.bags:
        yield "A folder of frames has no GPS, so the model knew neither its motion nor the road."
    elif not plan.protocol.gps:
        yield "GPS was withheld (--no-gps), so the model knew neither its motion nor the road."
    else:
        if without_fixes := [name for name, bag in plan.bags.items() if "fix" not in bag.topics]:
            yield f"The model reads GPS, and these bags have no fixes: {join_names(without_fixes)}."
        if (inputs.road or inputs.patch) and not plan.protocol.map_path:
            yield "The model reads a map, and was given none (--map)."


def _caveats(plan: Plan, marks: Mapping[str, list[str]]) -> Iterator[str]:
    for mark, names in marks.items():
        if names:
            yield _CAVEAT_FOR_MARK[mark].format(join_names(names))
    if not plan.bags and plan.model.header.inputs.needs_frames:
        yield "Checkpoints do not list their training images: see that these are not among them."
    if plan.unit == "image":
        yield "Images count as independent. Put the frames of one video in a sub-folder."
    if len(plan.runs) - len(marks["unscored"]) < bootstrap.FEW_RUNS:
        yield f"With under {bootstrap.FEW_RUNS} {plan.unit}s, take every figure as rough."
