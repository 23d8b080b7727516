"""`driver-gaze report`"""

from math import ceil
from pathlib import Path
from typing import Annotated

import typer

from driver_gaze_ros.cli import app as shared
from driver_gaze_ros.cli.app import TrafficSide, app, console, progress_bar


@app.command()
def report(
    bag_path: Annotated[Path, typer.Argument(metavar="BAG", help="A drive, with gaze or without.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, help="The HTML file to write.")
    ],
    model: shared.Model = "glance",
    map_path: shared.OptionalMap = None,
    every: Annotated[int, typer.Option(min=1, max=25, help="Predict one frame in this many.")] = 1,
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
    """Write one self-contained page about a drive: its route, timeline, events and gaze."""
    from driver_gaze_ros.core.outputs import staged
    from driver_gaze_ros.drives.bag_reader import Bag
    from driver_gaze_ros.drives.playback import monitored, with_gps_check
    from driver_gaze_ros.inference.backends import load_backend
    from driver_gaze_ros.inference.preprocessor import Preprocessor
    from driver_gaze_ros.networks.catalog import find_model, without_frames
    from driver_gaze_ros.networks.header import read_header
    from driver_gaze_ros.report.drive_log import log_drive
    from driver_gaze_ros.report.page import page
    from driver_gaze_ros.report.provenance import Sources
    from driver_gaze_ros.streets.load import load_map

    asked = find_model(model)
    rig = shared.rig(fov, straight_ahead, traffic_side)
    topics = {"image": image_topic, "fix": fix_topic, "velocity": velocity_topic}
    bag = Bag(bag_path, topics | {"gaze": gaze_topic})
    bag.require_frames()
    drive, count = bag.drive(), ceil(bag.counts[bag.frame_role] / every)
    checkpoint = asked if drive.has_pixels else without_frames(asked)
    header, map_name = read_header(checkpoint), map_path.name if map_path else None
    sources = Sources(bag, Path(model).name, header, checkpoint != asked, map_name, every)
    with staged(output, force=force) as draft:
        road_map = load_map(map_path) if map_path else None
        served = load_backend(checkpoint, backend, device)
        feed = Preprocessor(header.inputs, rig, served)
        steps = monitored(with_gps_check(drive, road_map), feed, served, road_map, every)
        with progress_bar() as bar:
            journal = log_drive(bar.track(steps, count, description="Monitoring"), count)
        draft.write_text(page(journal, sources, road_map), encoding="utf-8")
    console.print(f"Wrote {output}")
