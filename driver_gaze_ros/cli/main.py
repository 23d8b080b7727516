"""The entry point: gathers the commands and turns a user's mistake into one line."""

import logging
import sys

from driver_gaze_ros.cli import (  # noqa: F401
    convert,
    demo,
    evaluate,
    import_scout,
    launch,
    map,
    match,
    predict,
    sharpen,
    train,
)
from driver_gaze_ros.cli.app import app, console
from driver_gaze_ros.errors import DriverGazeError


class _ConsoleHandler(logging.Handler):
    """Prints through the console, so that a message does not tear a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else "")


def main() -> None:
    logger = logging.getLogger("driver_gaze_ros")
    logger.setLevel(logging.INFO)
    logger.addHandler(_ConsoleHandler())
    logger.propagate = False
    try:
        app(prog_name="driver-gaze")
    except (DriverGazeError, OSError) as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(1)
