"""`driver-gaze launch`"""

import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

from driver_gaze_ros.cli.app import app
from driver_gaze_ros.core.errors import SettingError

LaunchArguments = Annotated[list[str] | None, typer.Argument(metavar="[NAME:=VALUE]...")]


@app.command()
def launch(
    arguments: LaunchArguments = None,
    show_args: Annotated[
        bool, typer.Option("--show-args", "-s", help="List the arguments and their defaults.")
    ] = False,
) -> None:
    """Start the live graph, as `ros2 launch` would. With bag:=BAG, replay that bag into it."""
    from driver_gaze_ros.bringup.graph import ARGUMENTS, REPLAY_ARGUMENTS, describe
    from driver_gaze_ros.bringup.supervisor import Supervisor

    if show_args:
        for name, description in (ARGUMENTS | REPLAY_ARGUMENTS).items():
            typer.echo(f"{name + ':=':20}{description}")
        return
    graph = Supervisor(describe(parse_launch_arguments(arguments)))
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), graph:
        while graph.poll():
            time.sleep(0.1)
    raise typer.Exit(1 if graph.exit_code else 0)


def parse_launch_arguments(arguments: list[str] | None) -> dict[str, str]:
    values = {}
    for argument in arguments or ():
        name, separator, value = argument.partition(":=")
        if not separator:
            raise SettingError(
                f"Write '{argument}' as name:=value. `launch --show-args` lists the names."
            )
        values[name] = value
    return values
