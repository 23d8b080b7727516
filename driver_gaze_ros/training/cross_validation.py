"""Scoring a recipe on every sample, each by a model that never saw it."""

from collections.abc import Sequence

import numpy as np

from driver_gaze_ros.core.errors import SettingError
from driver_gaze_ros.training.fit import Result, fit
from driver_gaze_ros.training.recipe import Recipe


def cross_validate(recipe: Recipe, *, resume: bool = False, force: bool = False) -> list[Result]:
    """Fit once for each fold, into `fold_0`, `fold_1`, … under `recipe.output`."""
    if recipe.fit.patience:
        raise SettingError(
            "Early stopping would choose an epoch on the fold being scored. Pass fit.patience=null."
        )
    results = []
    for fold in range(recipe.data.folds):
        changes = {
            "data": recipe.data.model_copy(update={"fold": fold}),
            "output": recipe.output / f"fold_{fold}",
        }
        results.append(fit(recipe.model_copy(update=changes), resume=resume, force=force))
    return results


def pooled(results: Sequence[Result]) -> dict[str, float]:
    """Each score's mean over all held-out samples."""
    weights = [result.validation_samples for result in results]
    return {
        name: float(np.average([result.scores[name] for result in results], weights=weights))
        for name in results[0].scores
    }
