"""`driver-gaze doctor`"""

from typing import Annotated

import typer

from driver_gaze_ros.cli.app import app
from driver_gaze_ros.cli.launch import LaunchArguments, by_name

_COLOURS = {"ok": "green", "note": "yellow", "FAULT": "red"}


@app.command()
def doctor(
    arguments: LaunchArguments = None,
    seconds: Annotated[float, typer.Option(min=1, max=60, help="How long to listen.")] = 6.0,
) -> None:
    """Say what is wrong with a set-up, and the mend. Give it the arguments of your launch."""
    from driver_gaze_ros.bringup.doctor.examine import examine
    from driver_gaze_ros.bringup.doctor.finding import Level

    levels = set()
    for level, check, text in examine(by_name(arguments), seconds):
        levels.add(level)
        typer.echo(f"{typer.style(f'{level.value:7}', _COLOURS[level.value])}{check:15}{text}")
    raise typer.Exit(int(Level.FAULT in levels))
