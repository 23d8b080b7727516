"""`driver-gaze convert`"""

from pathlib import Path
from typing import Annotated

import typer

from driver_gaze_ros.cli import app as shared
from driver_gaze_ros.cli.app import app, console, progress_bar

convert = typer.Typer(help="Turn recordings into ROS 2 bags.", no_args_is_help=True)
app.add_typer(convert, name="convert")

_UNDATED_START_S = 1_000_000_000.0  # ROS reads a stamp of zero as "none"


@convert.command()
def video(
    source: Annotated[Path, typer.Argument(metavar="VIDEO", help="A video from a forward camera.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The bag to write.")],
    track: shared.Track = None,
    track_offset: shared.TrackOffset = 0.0,
    fov: Annotated[
        float | None,
        typer.Option(min=10, max=170, help="Horizontal field of view in degrees, for CameraInfo."),
    ] = None,
    force: shared.Force = False,
) -> None:
    """Make a bag from a video and, if there is one, its GPS track."""
    from driver_gaze_ros.drives.bag_writer import write_bag
    from driver_gaze_ros.drives.sources import open_drive

    drive = open_drive(
        source,
        track=track,
        track_offset_s=track_offset,
        fov_deg=fov,
        undated_start_s=_UNDATED_START_S,
    )
    with progress_bar() as bar:
        task = bar.add_task("Converting", total=drive.frame_count)
        write_bag(drive, output, force=force, on_frame=lambda: bar.advance(task))
    console.print(f"Wrote {output}")
