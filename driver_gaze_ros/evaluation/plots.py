"""The figures of the evaluation page."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.evaluation import wording
from driver_gaze_ros.evaluation.bootstrap import FEW_RUNS
from driver_gaze_ros.evaluation.html import BLUE, GREY, INK, ORANGE
from driver_gaze_ros.evaluation.results import Json

_WIDTH_IN = 10.5
_MARKS = {"gaussian": (GREY, "x"), "mean_map": (ORANGE, "s"), "model": (BLUE, "o")}
_NAMED_RUNS = 12


def by_subset(groups: Json) -> Figure:
    """A row for each subset: the three predictors' KLD, then the gains with their intervals."""
    rows = [
        row
        for group, subsets in groups.items()
        for row in [(group, None), *subsets.items()]  # a heading, then its subsets
    ]
    placed = [(y, summary) for y, (_, summary) in enumerate(rows) if summary]
    figure = Figure((_WIDTH_IN, 1 + 0.2 * len(rows)))
    scores, *gains = figure.subplots(1, 3, sharey=True, width_ratios=(1.3, 1, 1))
    for row, (colour, marker) in _MARKS.items():
        points = [(summary[row]["kld_paper"]["mean"], y) for y, summary in placed]
        scores.plot(*np.transpose(points), marker, color=colour, ms=5, label=wording.ROWS[row])
    scores.set(title="KLD (paper), lower is better", xlim=(0, None), ylim=(len(rows) - 0.3, -0.5))
    for axes, metric in zip(gains, ("kld_paper", "cc"), strict=True):
        axes.set_title(f"Gain in {wording.METRICS[metric]}")
        axes.axvline(0, color=ORANGE, linewidth=1)
        for y, summary in placed:
            _gain(axes, y, summary, metric)

    scores.set_yticks(range(len(rows)), [wording.title(name) for name, _ in rows])
    for label, (_, summary) in zip(scores.get_yticklabels(), rows, strict=True):
        label.set_fontweight("normal" if summary else "bold")
    for axes in figure.axes:
        axes.grid(axis="x")
        axes.tick_params(left=False)
        for y, _ in placed:
            axes.axhline(y, color=GREY, alpha=0.2, linewidth=0.6, zorder=0)
    figure.legend(loc="outside lower center", ncols=len(_MARKS), reverse=True)
    return figure


def by_run(runs: Json) -> Figure:
    """Each run's score against the mean map's, so that a lead owed to a few runs shows."""
    figure = Figure((_WIDTH_IN, 3.6))
    for axes, metric in zip(figure.subplots(1, 3), ("kld_paper", "cc", "nss"), strict=True):
        points = np.array(
            [[run[row][metric]["mean"] for row in ("mean_map", "model")] for run in runs.values()]
        )
        margin = 0.12 * np.ptp(points) or 0.1
        limits = points.min() - margin, points.max() + margin
        won = sum(run["runs_won"][metric] for run in runs.values())
        axes.plot(limits, limits, color=ORANGE, linewidth=1)
        axes.plot(*points.T, "o", color=BLUE, ms=5, alpha=0.8)
        axes.set(xlim=limits, ylim=limits, xlabel="mean map", ylabel="model")
        axes.set_title(f"{wording.METRICS[metric]}: better in {won} of {len(runs)}")
        axes.grid()
        for name, point in zip(runs, points, strict=True) if len(runs) <= _NAMED_RUNS else ():
            axes.annotate(name[-16:], point, (5, -3), textcoords="offset points", in_layout=False)
    return figure


def mean_maps(maps: dict[str, Floats]) -> Figure:
    """For each subset's (truth and three predictors, rows, columns), a row on one colour scale."""
    figure = Figure((_WIDTH_IN, 0.3 + 1.5 * len(maps)))
    grid = figure.subplots(len(maps), 4, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for row, (name, densities) in zip(grid, maps.items(), strict=True):
        row[0].set_ylabel(wording.title(name), fontsize=10)
        for axes, density in zip(row, densities, strict=True):
            axes.imshow(density, "magma", PowerNorm(0.5, 0, densities.max()))
    for axes, name in zip(grid[0], ("measured gaze", *wording.ROWS.values()), strict=False):
        axes.set_title(name)
    return figure


def _gain(axes: Axes, y: int, summary: Json, metric: str) -> None:
    gain, few = summary["gain"][metric], summary["runs"] < FEW_RUNS
    if gain["interval"]:
        axes.plot(gain["interval"], (y, y), color=GREY if few else INK, linewidth=1.2)
    axes.plot(gain["mean"], y, "o", color=BLUE, ms=5, markerfacecolor="white" if few else BLUE)
