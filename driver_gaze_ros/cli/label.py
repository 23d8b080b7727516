"""`driver-gaze label`: write a model's maps for a folder of frames, to train another on."""

from pathlib import Path
from typing import Annotated

import typer

from driver_gaze_ros.cli.app import Force, app, console, progress_bar
from driver_gaze_ros.cli.train import require_train_extra


@app.command()
def label(
    frames: Annotated[Path, typer.Argument(help="A folder of images, with any sub-folders.")],
    model: Annotated[
        str, typer.Option(help="A scene expert's name or checkpoint, or an .onnx file.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    multiply_by: Annotated[
        Path | None,
        typer.Option(metavar="MAPS", help="A folder of another model's maps, named as the images."),
    ] = None,
    power: Annotated[
        float, typer.Option(min=0.1, max=10, help="Raise each map to this power.")
    ] = 1.0,
    force: Force = False,
) -> None:
    """Label frames with a model's maps, as a folder that `train` reads."""
    require_train_extra()
    from driver_gaze_ros.core.outputs import staged_results
    from driver_gaze_ros.networks.catalog import find_model
    from driver_gaze_ros.training.teacher import LABEL_ENTRIES, label_frames

    checkpoint = find_model(model)
    inputs = [checkpoint, multiply_by, frames / "boxes.csv"]
    if output.resolve().is_relative_to(frames.resolve()):
        raise typer.BadParameter(f"{output} is inside {frames}. Choose another output.")
    with (
        staged_results(output, "label", LABEL_ENTRIES, force=force, inputs=inputs) as draft,
        progress_bar() as bar,
    ):
        count = label_frames(
            frames, checkpoint, draft, multiply_by=multiply_by, power=power, progress=bar.track
        )
    console.print(f"Wrote {count} model-labelled maps to {output}")
