"""What a result was measured with, and what its reader must know before quoting it."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from driver_gaze_ros.core.context import Fix
from driver_gaze_ros.drives.generated import SYNTHETIC
from driver_gaze_ros.evaluation import bootstrap
from driver_gaze_ros.evaluation.plan import Entrant, Plan, listed
from driver_gaze_ros.evaluation.scoring import GAUSSIAN_SIGMA, Run
from driver_gaze_ros.inference.backends import Backend
from driver_gaze_ros.streets.coverage import coverage_warning
from driver_gaze_ros.streets.load import load_map

_WARNINGS = {
    "synthetic": "Synthetic drives, whose scores say nothing of real drivers: {}.",
    "future_velocity": "The velocity in these bags sees the future, which a car cannot: {}.",
    "trained_on": "The model was trained on these bags, which flatters it: {}.",
    "baseline_trained_on": "The mean map was made from these bags, which flatters it: {}.",
    "unscored": "No frame of these bags has ground truth, so they count for nothing: {}.",
}


def provenance(plan: Plan, runs: dict[str, Run], backend: Backend) -> dict[str, Any]:
    protocol, notes = plan.protocol, {name: bag.notes for name, bag in plan.bags.items()}
    marks = {
        "synthetic": [name for name in notes if notes[name].get("source") == SYNTHETIC],
        "future_velocity": [name for name in notes if notes[name].get("future_velocity") == "yes"],
        "trained_on": _trained_on(plan.model, plan),
        "baseline_trained_on": _trained_on(plan.baseline, plan),
        "unscored": [name for name, run in runs.items() if not len(run.scores)],
    }
    warnings = [_WARNINGS[mark].format(listed(names)) for mark, names in marks.items() if names]
    if len(runs) - len(marks["unscored"]) < bootstrap.FEW_RUNS:
        warnings.append(f"With under {bootstrap.FEW_RUNS} runs, take every figure as rough.")
    return {
        "model": _describe(plan.model),
        "baseline": _describe(plan.baseline),
        "protocol": {
            "truth": next(iter(runs.values())).truth_source,
            "frames": plan.model.header.inputs.needs_frames,
            "gps": protocol.gps,
            "map": protocol.map_path and protocol.map_path.name,
            "every": protocol.every,
            "grid": protocol.grid,
            "rig": asdict(protocol.rig),
            "backend": backend.name,
            "device": backend.device,
            "gaussian_sigma": GAUSSIAN_SIGMA,
            "confidence": bootstrap.CONFIDENCE,
            "resamples": bootstrap.RESAMPLES,
            "seed": protocol.seed,
        },
        "marks": marks,
        "caveats": [*_missing_inputs(plan), *_faulty_inputs(plan), *warnings],
        "credits": sorted(
            {
                f"{n['credit']} ({n['terms']})"
                for n in notes.values()
                if {"credit", "terms"} <= set(n)
            }
        ),
    }


def _describe(entrant: Entrant) -> dict[str, Any]:
    return {
        "name": entrant.name,
        "architecture": entrant.header.architecture,
        "sha256": hashlib.sha256(entrant.checkpoint.read_bytes()).hexdigest(),
        "context_expert_only": entrant.context_expert_only,
    }


def _trained_on(entrant: Entrant, plan: Plan) -> list[str]:
    seen = entrant.header.notes.get("trained_on", ())
    return [name for name, bag in plan.bags.items() if bag.name in seen]


def _faulty_inputs(plan: Plan) -> Iterator[str]:
    if damaged := [name for name, bag in plan.bags.items() if bag.damage]:
        yield f"Only a part of these bags can be read: {listed(damaged)}."
    load = lru_cache(maxsize=1)(load_map)
    for name, bag in plan.bags.items():
        if path := plan.protocol.map_for(bag):
            fixes = (item for _, item in bag.drive(["fix"]).events if isinstance(item, Fix))
            if warning := coverage_warning(load(path), fixes):
                yield f"{name}: {warning}"


def _missing_inputs(plan: Plan) -> Iterator[str]:
    for entrant in (plan.model, plan.baseline):
        if entrant.context_expert_only:
            yield (
                f"The bags have no images, so {entrant.name} was scored as its context expert "
                "alone. These are not the scores of the whole model with a camera."
            )
    inputs = plan.model.header.inputs
    if inputs.needs_context and not plan.protocol.gps:
        yield "GPS was withheld (--no-gps), so the model knew neither its motion nor the road."
    elif inputs.needs_context:
        if lost := [name for name, bag in plan.bags.items() if "fix" not in bag.topics]:
            yield f"The model reads GPS, and these bags have no fixes: {listed(lost)}."
        if (inputs.road or inputs.patch) and not plan.protocol.map_path:
            yield "The model reads a map, and was given none (--map)."
