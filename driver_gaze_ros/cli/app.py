"""The Typer application, and what its commands share."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

app = typer.Typer(
    help="Predict where an attentive driver would look, from a camera and GPS.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

# Markup is off because messages quote users' paths, which may hold brackets.
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

MAP_HELP = "A built map, or an .osm, .osm.pbf or .graphml file."
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
OptionalMap = Annotated[Path | None, typer.Option("--map", help=MAP_HELP)]


def progress_bar() -> Progress:
    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console)
