"""Confidence intervals that resample whole runs, since the frames of one run are alike."""

import numpy as np
from numpy.typing import NDArray

from driver_gaze_ros.core.context import Floats

CONFIDENCE = 0.95
RESAMPLES = 10_000
MIN_RUNS = 5  # with fewer, resampling says next to nothing of the spread
FEW_RUNS = 10  # with fewer, intervals come out clearly too narrow


def interval(sums: Floats, counts: NDArray[np.int_], seed: int) -> Floats | None:
    """The bounds (2, ...) of the mean over frames, from each run's sums (runs, ...) and count.

    One draw of runs serves every value, so a difference of two models' sums is paired.
    """
    runs = len(counts)
    if runs < MIN_RUNS:
        return None
    draws = _draws(runs, seed)
    means = draws @ sums.reshape(runs, -1) / (draws @ counts)[:, None]
    return _middle(means).reshape(2, *sums.shape[1:])


def pairs_interval(wins: Floats, pairs: Floats, seed: int) -> list[float] | None:
    """The bounds of the share of pairs won, from the counts between each two runs (runs, runs)."""
    if len(wins) < MIN_RUNS:
        return None
    draws = _draws(len(wins), seed)
    won, drawn = ((draws @ counts * draws).sum(1) for counts in (wins, pairs))
    return _middle(won[drawn > 0] / drawn[drawn > 0]).tolist()


def _draws(runs: int, seed: int) -> NDArray[np.int_]:
    """How often each run is drawn: (RESAMPLES, runs)."""
    return np.random.default_rng(seed).multinomial(runs, np.full(runs, 1 / runs), RESAMPLES)


def _middle(values: Floats) -> Floats:
    tail = (1 - CONFIDENCE) / 2
    return np.quantile(values, (tail, 1 - tail), axis=0)
