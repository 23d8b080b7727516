"""The scene expert's figures: accuracy and steadiness on held-out pictures.

driver-gaze train config/glance_scene.yaml --cross-validate
python benchmarks/scene.py runs/glance_scene $DRIVER_GAZE_DATA/stills
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
import typer

from driver_gaze_ros.drives.gaussians import truth_map
from driver_gaze_ros.evaluation import metrics
from driver_gaze_ros.networks.checkpoint import load_checkpoint
from driver_gaze_ros.networks.header import read_header
from driver_gaze_ros.training.invariance import density, peak_drifts
from driver_gaze_ros.training.stills import TRUTH_SIZE, read_stills


def main(run: Path, stills_folder: Path) -> None:
    """Score each fold's model in RUN on the pictures that it never saw, at their full size."""
    checkpoints = sorted(run.glob("fold_*/model.safetensors"))
    if not checkpoints:
        raise typer.BadParameter(f"{run} holds no folds. Train with --cross-validate first.")
    scores, drifts = defaultdict(list), []
    for checkpoint in checkpoints:
        network, notes = load_checkpoint(checkpoint), read_header(checkpoint).notes
        data = notes["recipe"]["data"]
        stills = read_stills(stills_folder, data["viewer"])
        training = [s for s in stills if s.name not in notes["held_out"]]
        mean_map = sum(truth_of(s, data["sigma_of_width"], TRUTH_SIZE) for s in training)
        for still in (s for s in stills if s.name in notes["held_out"]):
            truth = truth_of(still, data["sigma_of_width"], still.image.shape[1::-1])
            baseline = metrics.to_density(mean_map.log(), truth.shape[1:])
            scores["mean training map"].append(metrics.score(baseline, truth, baseline))
            scores["model"].append(metrics.score(density(network, still.image), truth, baseline))
            drifts.append(peak_drifts(network, still.image))

    print(f"{len(drifts)} held-out pictures: mean ± standard error")
    for label, rows in scores.items():
        columns = {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}
        print(f"  {label:18}", *(f"{name} {summary(v)} " for name, v in columns.items()))
    print("Drift of the peak, in % of the width: median, 90th percentile")
    for change in drifts[0]:
        median, high = np.percentile([100 * drift[change] for drift in drifts], [50, 90])
        print(f"  {change:34} {median:4.1f} {high:5.1f}")


def truth_of(still, sigma_of_width, grid_size):
    size = still.image.shape[1::-1]
    truth = truth_map(still.fixations, size, sigma_of_width * size[0], grid_size)
    return torch.from_numpy(truth)[None]


def summary(values):
    return f"{values.mean():.3f} ± {values.std(ddof=1) / len(values) ** 0.5:.3f}"


if __name__ == "__main__":
    typer.run(main)
