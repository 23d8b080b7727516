"""`driver-gaze predict`"""

from pathlib import Path
from typing import Annotated

import typer

from driver_gaze_ros.cli import app as shared
from driver_gaze_ros.cli.app import TrafficSide, app, console, progress_bar


@app.command()
def predict(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A bag, video, picture or folder of pictures.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    model: shared.Model = "glance",
    map_path: shared.OptionalMap = None,
    track: shared.Track = None,
    track_offset: shared.TrackOffset = 0.0,
    fps: Annotated[
        float | None,
        typer.Option(min=0.01, help="The frame rate of pictures (25), or a video's true one."),
    ] = None,
    save_maps: Annotated[
        bool, typer.Option("--save-maps", help="Also write a 16-bit PNG for every frame.")
    ] = False,
    fov: shared.Fov = 90.0,
    straight_ahead: shared.StraightAhead = None,
    traffic_side: shared.Side = TrafficSide.RIGHT,
    segmenter: Annotated[
        str, typer.Option(help="A Hugging Face id or folder, in place of the checkpoint's own.")
    ] = "",
    device: shared.Device = "auto",
    backend: shared.Backend = "auto",
    image_topic: shared.Topic = "",
    fix_topic: shared.Topic = "",
    velocity_topic: shared.Topic = "",
    force: shared.Force = False,
) -> None:
    """Predict attention for every frame of a recording, without ROS."""
    from driver_gaze_ros.core.outputs import staged
    from driver_gaze_ros.core.workers import prefetch
    from driver_gaze_ros.drives.playback import answers, with_gps_check
    from driver_gaze_ros.drives.results import write_results
    from driver_gaze_ros.drives.sources import open_drive
    from driver_gaze_ros.inference.backends import load_backend
    from driver_gaze_ros.inference.preprocessor import Preprocessor
    from driver_gaze_ros.networks.catalog import find_model, without_frames
    from driver_gaze_ros.networks.header import read_header
    from driver_gaze_ros.streets.load import load_map

    checkpoint = find_model(model)
    rig = shared.rig(fov, straight_ahead, traffic_side)
    road_map = load_map(map_path) if map_path else None
    topics = {"image": image_topic, "fix": fix_topic, "velocity": velocity_topic}
    drive = open_drive(source, topics=topics, track=track, track_offset_s=track_offset, rate_hz=fps)
    if not drive.has_pixels:
        checkpoint = without_frames(checkpoint)
    with staged(output, force=force) as draft:
        served = load_backend(checkpoint, backend, device)
        feed = Preprocessor(read_header(checkpoint).inputs.with_segmenter(segmenter), rig, served)
        stream = answers(with_gps_check(drive, road_map), feed, served, road_map)
        with progress_bar() as bar:
            tracked = bar.track(prefetch(stream), drive.frame_count, description="Predicting")
            write_results(tracked, draft, save_maps=save_maps)
    console.print(f"Wrote {output}")
