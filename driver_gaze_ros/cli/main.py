"""The entry point: gathers the commands and turns a user's mistake into one line."""

import sys

from driver_gaze_ros.cli import convert, demo, launch, map, match, predict, train  # noqa: F401
from driver_gaze_ros.cli.app import app, console
from driver_gaze_ros.errors import DriverGazeError


def main() -> None:
    try:
        app(prog_name="driver-gaze")
    except (DriverGazeError, OSError) as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(1)
