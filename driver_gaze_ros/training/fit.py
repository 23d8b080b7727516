"""Running a recipe: from the samples to a checkpoint that `model:=` takes."""

import logging
import os
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from torch.utils.data import DataLoader

from driver_gaze_ros.core.errors import ModelError, OutputError, SettingError
from driver_gaze_ros.core.outputs import staged
from driver_gaze_ros.networks.base import Network
from driver_gaze_ros.networks.checkpoint import ARCHITECTURES, save_checkpoint
from driver_gaze_ros.training.lightning_module import GazeModule
from driver_gaze_ros.training.mirror import MIRRORS
from driver_gaze_ros.training.recipe import Model, Recipe
from driver_gaze_ros.training.start import start

MODEL_FILE = "model.safetensors"
_STATE, _CURVES = "state", "curves"
_WATCHED = "validation/kld"


@dataclass(frozen=True)
class Result:
    checkpoint: Path
    scores: dict[str, float]  # means over the validation samples; empty if there are none
    validation_samples: int


def fit(recipe: Recipe, *, resume: bool = False, force: bool = False) -> Result:
    """Train, leaving the checkpoint, the curves and the state to resume in `recipe.output`."""
    _quieten_lightning()
    torch.manual_seed(recipe.seed)
    network = _build(recipe.model)
    if recipe.fit.mirror and (fixed := sorted(network.inputs.shapes().keys() - MIRRORS.keys())):
        raise SettingError(f"fit.mirror cannot mirror this network's {fixed[0]}. Leave it out.")
    split = recipe.data.split(network.inputs)
    if recipe.fit.patience and not len(split.validation):
        raise SettingError(
            "fit.patience needs validation samples. Set data.validation or data.fold."
        )
    if recipe.fit.device == "cuda" and not torch.cuda.is_available():
        raise SettingError("PyTorch finds no GPU. Pass fit.device=cpu.")
    last = recipe.output / _STATE / "last.ckpt"
    resuming = resume and last.is_file()
    if not resuming:
        if not force:
            _refuse_to_replace(recipe.output, resume=resume)
        draws = [(index, None) for index in range(len(split.training))]
        batches = DataLoader(
            split.training, recipe.fit.batch_size, sampler=draws, generator=torch.Generator()
        )
        start(network, recipe.model, batches)
        _clear_output(recipe.output)

    learner = GazeModule(network, split, recipe)
    trainer = _trainer(recipe, validates=len(split.validation) > 0)
    if any(weights.requires_grad for weights in network.parameters()):
        trainer.fit(learner, ckpt_path=last if resuming else None)
    scores = {}
    if len(split.validation):
        best = last.with_stem("best") if recipe.fit.patience else None
        [logged] = trainer.validate(learner, ckpt_path=best, verbose=False)
        scores = {key.removeprefix("validation/"): value for key, value in logged.items()}

    checkpoint = recipe.output / MODEL_FILE
    if trainer.is_global_zero:
        if not all(weights.isfinite().all() for weights in network.parameters()):
            raise ModelError("Training diverged. Lower fit.learning_rate.")
        notes: dict[str, Any] = {
            **recipe.notes,
            **split.notes,
            "recipe": recipe.model_dump(mode="json"),
        }
        if scores:
            notes |= {"held_out": split.held_out, "validation": scores}
        with staged(checkpoint, force=force or resuming) as draft:
            save_checkpoint(network, draft, notes)
    return Result(checkpoint, scores, len(split.validation))


def is_first_process() -> bool:
    """Whether this is the process that writes and speaks, of those that torchrun started."""
    return os.environ.get("RANK", "0") == "0"


def _build(model: Model) -> Network:
    try:
        network = ARCHITECTURES[model.architecture](**model.settings)
    except (TypeError, ValueError, RuntimeError) as error:
        raise SettingError(f"model.settings do not suit {model.architecture}: {error}") from error
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):  # the layout that CPUs and GPUs convolve fastest
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return network


def _refuse_to_replace(output: Path, *, resume: bool) -> None:
    if not is_first_process():  # the others might find what the first has just written
        return
    mend = "--force to replace it, or another output=FOLDER."
    if (output / _STATE).exists() and not resume:
        raise OutputError(f"{output} already holds a run. Pass --resume to go on with it, {mend}")
    if (output / MODEL_FILE).exists():
        raise OutputError(f"{output} already holds a model, and no state to resume. Pass {mend}")


def _clear_output(output: Path) -> None:
    """Drop an earlier run's state and curves. Its checkpoint stays until the new one is whole."""
    if is_first_process():
        for name in (_STATE, _CURVES):
            shutil.rmtree(output / name, ignore_errors=True)


def _trainer(recipe: Recipe, *, validates: bool) -> Trainer:
    def keeper(name: str, monitor: str | None = None) -> ModelCheckpoint:
        return ModelCheckpoint(
            recipe.output / _STATE,
            name,
            monitor,
            save_on_train_epoch_end=True,
            enable_version_counter=False,
        )

    callbacks: list[Callback] = [LearningRateMonitor()]
    if recipe.fit.patience:
        callbacks += [
            EarlyStopping(_WATCHED, patience=recipe.fit.patience),
            keeper("best", _WATCHED),
        ]
    callbacks.append(keeper("last"))  # last in line, so that it saves what the others just learned
    # torchrun sets these.
    processes, here = (int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"))
    return Trainer(
        accelerator=recipe.fit.device,
        strategy="ddp" if processes > 1 else "auto",
        devices=here,
        num_nodes=processes // here,
        precision=recipe.fit.precision,
        max_epochs=recipe.fit.epochs,
        limit_val_batches=None if validates else 0,
        num_sanity_val_steps=0,
        callbacks=callbacks,
        logger=TensorBoardLogger(recipe.output, _CURVES, version="", default_hp_metric=False),
        log_every_n_steps=10,
        enable_model_summary=False,
        # The learner deals each epoch's samples out to the processes itself.
        reload_dataloaders_every_n_epochs=1,
        use_distributed_sampler=False,
    )


def _quieten_lightning() -> None:
    """Hide its tips, and its warnings about what is meant here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for meant in ("many workers", "in eval mode", "logging interval", "is not empty", "LeafSpec"):
        warnings.filterwarnings("ignore", f".*{meant}")
