"""`driver-gaze evaluate`"""

import json
from contextlib import ExitStack
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from driver_gaze_ros.cli import app as shared
from driver_gaze_ros.cli.app import TrafficSide, app, console, progress_bar
from driver_gaze_ros.core.errors import OutputError, SettingError

_SMALLEST_GRID, _LARGEST_GRID = 8, 4096


@app.command()
def evaluate(
    bags: Annotated[list[Path], typer.Argument(metavar="BAG...", help="Bags with ground truth.")],
    model: shared.Model = "glance",
    map_path: shared.OptionalMap = None,
    json_path: Annotated[
        Path | None, typer.Option("--json", dir_okay=False, help="Write every figure here.")
    ] = None,
    html_path: Annotated[
        Path | None, typer.Option("--html", dir_okay=False, help="Write a page with plots here.")
    ] = None,
    baseline: Annotated[
        str, typer.Option(help="The mean map to compare with: a name, or a checkpoint's path.")
    ] = "mean_prior",
    every: Annotated[int, typer.Option(min=1, help="Score one frame in this many.")] = 8,
    grid: Annotated[
        tuple[int, int], typer.Option(metavar="WIDTH HEIGHT", help="The size to score maps at.")
    ] = (96, 54),
    no_gps: Annotated[
        bool, typer.Option("--no-gps", help="Withhold fixes and velocity, and so the map.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Of the bootstrap.")] = 0,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, max=64, help="Bags to score at once.", show_default="cores, to 8"),
    ] = None,
    fov: shared.Fov = 90.0,
    straight_ahead: shared.StraightAhead = None,
    traffic_side: shared.Side = TrafficSide.RIGHT,
    device: shared.Device = "auto",
    backend: shared.Backend = "auto",
    image_topic: shared.Topic = "",
    fix_topic: shared.Topic = "",
    velocity_topic: shared.Topic = "",
    gaze_topic: shared.Topic = "",
    force: shared.Force = False,
) -> None:
    """Score a model against measured gaze, beside the mean map and a centred Gaussian."""
    if not all(_SMALLEST_GRID <= cells <= _LARGEST_GRID for cells in grid):
        raise SettingError(f"--grid takes sizes from {_SMALLEST_GRID} to {_LARGEST_GRID}.")
    if json_path and html_path and json_path.resolve() == html_path.resolve():
        raise OutputError("--json and --html name the same file. Give each its own.")
    if html_path and not find_spec("matplotlib"):
        raise SettingError("--html needs Matplotlib. In the repository: pip install -e '.[train]'")

    from driver_gaze_ros.core.outputs import staged
    from driver_gaze_ros.evaluation.plan import Protocol, make_plan

    rig = shared.rig(fov, straight_ahead, traffic_side)
    road_map = None if no_gps else map_path
    protocol = Protocol(every, grid, not no_gps, road_map, rig, backend, device, seed)
    topics = {"image": image_topic, "fix": fix_topic, "velocity": velocity_topic}
    plan = make_plan(bags, topics | {"gaze": gaze_topic}, model, baseline, protocol)
    frames = sum(ceil(bag.counts.get(bag.frame_role, 0) / every) for bag in plan.bags.values())

    with ExitStack() as drafts:
        json_draft, html_draft = (
            path and drafts.enter_context(staged(path, force=force))
            for path in (json_path, html_path)
        )
        from driver_gaze_ros.evaluation import results, table

        with progress_bar() as bar:
            task = bar.add_task("Scoring", total=frames)
            result = results.evaluate(plan, jobs, lambda done: bar.advance(task, done))
        Console().print(table.tables(result.document))
        if json_draft:
            json_draft.write_text(json.dumps(result.document, indent=2) + "\n")
        if html_draft:
            from driver_gaze_ros.evaluation.page import page

            html_draft.write_text(page(result), encoding="utf-8")
    for path in filter(None, (json_path, html_path)):
        console.print(f"Wrote {path}")
