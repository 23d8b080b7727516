"""`driver-gaze prepare`"""

from typing import Annotated

import typer

from driver_gaze_ros.cli import app as shared
from driver_gaze_ros.cli.app import app, console


@app.command()
def prepare(
    model: shared.Model = "glance",
    backend: shared.Backend = "auto",
    device: shared.Device = "auto",
    force: Annotated[bool, typer.Option("--force", help="Compile it again.")] = False,
) -> None:
    """Compile and check a model ahead of a drive, so that the launch starts at once."""
    from driver_gaze_ros.inference.backends import load_backend
    from driver_gaze_ros.inference.preprocessor import Preprocessor
    from driver_gaze_ros.networks.catalog import find_model
    from driver_gaze_ros.networks.header import read_header

    checkpoint = find_model(model)
    ready = load_backend(checkpoint, backend, device, rebuild=force)
    Preprocessor(read_header(checkpoint).inputs, backend=ready)  # which compiles any segmenter
    console.print(f"{model} is ready: {ready.name} in {ready.precision} on {ready.device}.")
