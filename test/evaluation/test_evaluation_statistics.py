import numpy as np
import pytest

from driver_gaze_ros.evaluation import tables
from driver_gaze_ros.evaluation.bootstrap import mean_interval
from driver_gaze_ros.evaluation.results import summarise
from driver_gaze_ros.evaluation.score_table import METRICS


def runs_scoring(model, mean_map, frames=10):
    """Runs in which every frame has the run's score, on every metric."""
    return [
        np.broadcast_to(np.array([ours, theirs, 0.0])[:, None], (frames, 3, len(METRICS)))
        for ours, theirs in zip(model, mean_map, strict=True)
    ]


def test_intervals_cover_the_true_mean_about_as_often_as_they_claim():
    rng = np.random.default_rng(0)
    counts = rng.integers(500, 1000, 25)
    low, high = mean_interval(rng.normal(size=(25, 600)) * counts[:, None], counts, seed=0)
    assert 0.9 < np.mean((low < 0) & (high > 0)) < 0.97


def test_more_frames_of_the_same_runs_do_not_narrow_an_interval():
    short, long = (summarise(runs_scoring(range(12), range(12), n)) for n in (1, 1000))
    assert short["model"]["cc"]["interval"] == pytest.approx(long["model"]["cc"]["interval"])


def test_the_seed_decides_the_interval():
    runs = runs_scoring(np.sqrt(range(12)), range(12))
    assert summarise(runs, seed=1) == summarise(runs, seed=1) != summarise(runs, seed=2)


def test_a_steady_gain_shows_through_runs_that_differ_widely():
    summary = summarise(runs_scoring(np.arange(12) + 0.1, range(12)))
    assert np.ptp(summary["model"]["cc"]["interval"]) > 3
    assert summary["gain"]["cc"]["interval"] == pytest.approx([0.1, 0.1])
    assert summary["gain"]["kld"]["mean"] == pytest.approx(-0.1)
    assert (summary["runs_won"]["cc"], summary["runs_won"]["kld"]) == (12, 0)
    assert (tables.significance(summary, "cc"), tables.significance(summary, "kld")) == (
        "better",
        "worse",
    )


def test_means_are_over_frames_and_a_run_without_any_is_not_counted():
    runs = [*runs_scoring([1], [0], 3), *runs_scoring([5], [0], 1), *runs_scoring([9], [0], 0)]
    summary = summarise(runs)
    assert (summary["model"]["nss"]["mean"], summary["frames"], summary["runs"]) == (2, 4, 2)


@pytest.mark.parametrize(("count", "has_interval"), [(4, False), (9, True)])
def test_few_runs_are_starred_and_never_significant(count, has_interval):
    summary = summarise(runs_scoring([1] * count, [0] * count))
    assert (summary["gain"]["cc"]["interval"] is not None) == has_interval
    assert (tables.run_count(summary), tables.significance(summary, "cc")) == (f"*{count}", "")
