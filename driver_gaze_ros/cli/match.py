"""`driver-gaze match`."""

import csv
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from driver_gaze_ros.cli.app import MAP_HELP, Force, app, console, progress_bar
from driver_gaze_ros.core.errors import Fault
from driver_gaze_ros.core.outputs import staged

COLUMNS = ("time", "lat", "lon", "course_deg", "on_road")


@app.command()
def match(
    track: Annotated[Path, typer.Argument(help="A GPX file, or a CSV file of time, lat, lon.")],
    map_path: Annotated[Path, typer.Option("--map", help=MAP_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    force: Force = False,
) -> None:
    """Place each fix of a track on its road, as the vehicle would, using no later fix."""
    from driver_gaze_ros.drives.tracks import read_track
    from driver_gaze_ros.streets.load import load_map
    from driver_gaze_ros.streets.matcher import coverage_warning
    from driver_gaze_ros.streets.tracker import Tracker

    with (
        staged(output, force=force, inputs=[track, map_path]) as draft,
        draft.open("w", newline="") as file,
    ):
        fixes, road_map = read_track(track), load_map(map_path)
        if warning := coverage_warning(road_map, fixes):
            console.print(warning, style="yellow")
        tracker = Tracker(road_map)
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        on_road = 0
        faults: Counter[Fault] = Counter()
        with progress_bar() as progress:
            for fix in progress.track(fixes, description="Matching"):
                tracker.add_fix(fix)
                faults.update(tracker.faults())
                context = tracker.context(fix.stamp_s)
                if context is None:
                    writer.writerow((fix.stamp_s, "", "", "", 0))
                    continue
                pose = (
                    f"{context.lat:.8f}",
                    f"{context.lon:.8f}",
                    round(context.course_deg, 1) % 360,
                )
                writer.writerow((fix.stamp_s, *pose, int(context.on_road)))
                on_road += context.on_road
    for fault, count in faults.items():
        console.print(f"At {count} of {len(fixes)} fixes: {fault.message}", style="yellow")
    console.print(f"Wrote {output}: {on_road} of {len(fixes)} fixes are on a road.")
