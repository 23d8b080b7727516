"""`driver-gaze demo`"""

from pathlib import Path
from typing import Annotated

import typer

from driver_gaze_ros.cli import app as shared
from driver_gaze_ros.cli.app import app, console, progress_bar
from driver_gaze_ros.core.errors import SettingError

_VIDEO, _SYNTHETIC_BAG = "dashboard.mp4", "synthetic_drive"


@app.command()
def demo(
    bag: Annotated[Path | None, typer.Option(help="A drive of your own.")] = None,
    map_path: shared.OptionalMap = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path(
        "demo"
    ),
    model: shared.Model = "glance",
    seed: Annotated[int, typer.Option(min=0, help="Chooses the synthetic town and drive.")] = 0,
    seconds: Annotated[
        float, typer.Option(min=2, max=600, help="The synthetic drive's length.")
    ] = 40,
    force: shared.Force = False,
) -> None:
    """Run the live graph on a drive, synthetic by default, and record a dashboard video."""
    from driver_gaze_ros.core.outputs import staged_results
    from driver_gaze_ros.networks.catalog import find_model
    from driver_gaze_ros.nodes.environment import require_ros

    require_ros()
    checkpoint = find_model(model)
    if map_path and not bag:
        raise SettingError(
            "The synthetic drive has its own map. Give --bag too, or leave out --map."
        )
    entries = [_VIDEO] if bag else [_VIDEO, _SYNTHETIC_BAG, f"{_SYNTHETIC_BAG}.osm"]
    inputs = [bag, map_path, checkpoint]
    with staged_results(output, "demo", entries, force=force, inputs=inputs) as draft:
        draft.mkdir()
        if not bag:
            bag, map_path = _generate(draft, seed, seconds)
        count = _record(bag, map_path, model, draft / _VIDEO)
    console.print(f"Wrote {output / _VIDEO}: {count} frames.")


def _generate(folder: Path, seed: int, seconds: float) -> tuple[Path, Path]:
    """Write a synthetic drive, and return the paths of its bag and its map."""
    from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive, write_synthetic

    drive, bag = SyntheticDrive(seed, duration_s=seconds, staring=True), folder / _SYNTHETIC_BAG
    with progress_bar() as bar:
        task = bar.add_task("Rendering a synthetic drive", total=len(drive.stamps_s))
        return bag, write_synthetic(drive, bag, on_frame=lambda: bar.advance(task))


def _record(bag_path: Path, map_path: Path | None, model: str, video: Path) -> int:
    from driver_gaze_ros.nodes.environment import isolate

    isolate()
    from driver_gaze_ros.bringup.graph import describe
    from driver_gaze_ros.demo.dashboard import Dashboard
    from driver_gaze_ros.demo.recorder import record
    from driver_gaze_ros.drives.bag_reader import Bag
    from driver_gaze_ros.drives.synthetic.drive import SYNTHETIC
    from driver_gaze_ros.streets.load import load_map

    bag = Bag(bag_path)
    bag.require("image")
    processes = describe({"bag": str(bag_path), "map": str(map_path or ""), "model": model})
    synthetic = bag.notes.get("source") == SYNTHETIC
    title = "SYNTHETIC DRIVE" if synthetic else bag_path.resolve().name
    dashboard = Dashboard(title, load_map(map_path) if map_path else None, synthetic=synthetic)
    with progress_bar() as bar:
        task = bar.add_task("Recording the live graph", total=bag.counts["image"])
        return record(processes, dashboard, video, lambda count: bar.update(task, completed=count))
