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
    from driver_gaze_ros.drives.playback import Playback
    from driver_gaze_ros.inference.predictor import Predictor
    from driver_gaze_ros.monitor.monitor import Monitor
    from driver_gaze_ros.networks.catalog import find_model
    from driver_gaze_ros.report.drive_log import log_drive
    from driver_gaze_ros.report.page import page
    from driver_gaze_ros.report.provenance import Sources

    inputs = [bag_path, map_path, find_model(model)]
    topics = {"image": image_topic, "fix": fix_topic, "velocity": velocity_topic}
    bag = Bag(bag_path, topics | {"gaze": gaze_topic})
    bag.require_frames()
    drive, count = bag.drive(), ceil(bag.counts[bag.frame_role] / every)
    with staged(output, force=force, inputs=inputs) as draft:
        predictor = Predictor(
            model,
            map=map_path,
            fov_deg=fov,
            straight_ahead=straight_ahead,
            traffic_side=traffic_side.value,
            device=device,
            backend=backend,
            video=drive.has_pixels,
        )
        playback = Playback(drive, predictor, every, Monitor())
        steps = ((f.prediction, f.monitor) for f in playback if f.prediction and f.monitor)
        with progress_bar() as bar:
            journal = log_drive(bar.track(steps, count, description="Monitoring"), count)
        sources = Sources(
            bag,
            Path(model).name,
            predictor.header,
            predictor.context_expert_only,
            map_path.name if map_path else None,
            every,
        )
        road_map = predictor.preprocessor.road_map
        draft.write_text(page(journal, sources, road_map), encoding="utf-8")
    for warning in playback.warnings():
        console.print(warning, style="yellow")
    console.print(f"Wrote {output}")
