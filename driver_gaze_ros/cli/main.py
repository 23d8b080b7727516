"""The entry point: gathers the commands and turns a user's mistake into one line."""

import logging
import sys
from importlib import import_module
from pkgutil import iter_modules

from driver_gaze_ros import cli
from driver_gaze_ros.cli.app import app, console
from driver_gaze_ros.errors import DriverGazeError

for module in iter_modules(cli.__path__):  # each adds its command to the app
    import_module(f"{cli.__name__}.{module.name}")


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
