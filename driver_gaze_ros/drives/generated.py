"""A synthetic drive as its sensors would have recorded it."""

from collections.abc import Callable
from pathlib import Path

import cv2

from driver_gaze_ros.core.camera import Camera
from driver_gaze_ros.core.frame import Frame
from driver_gaze_ros.core.gaze import Gaze
from driver_gaze_ros.core.outputs import check_output, check_replaceable, staged
from driver_gaze_ros.drives.bag_writer import check_bag_output, write_bag
from driver_gaze_ros.drives.drive import ClassMap, Drive, interleave
from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive
from driver_gaze_ros.drives.synthetic.town import GENERATOR

SYNTHETIC = "synthetic"


def write_synthetic(
    synthetic: SyntheticDrive,
    bag: Path,
    force: bool = False,
    on_frame: Callable[[], None] = lambda: None,
    classes: bool = False,
) -> Path:
    """Write the bag, and return the path of the map written beside it: BAG.osm."""
    check_synthetic_output(bag, force)
    map_path = bag.with_name(f"{bag.name}.osm")
    with staged(map_path, force=force) as draft:
        draft.write_text(synthetic.osm_xml(), encoding="utf-8")
        write_bag(as_recorded(synthetic, classes), bag, force=force, on_frame=on_frame)
    return map_path


def check_synthetic_output(bag: Path, force: bool) -> None:
    """Refuse to replace a bag, or a map beside it, that was not generated."""
    check_bag_output(bag, SYNTHETIC, force=force)
    map_path = bag.with_name(f"{bag.name}.osm")
    check_output(map_path, force=force)
    earlier = []
    if map_path.is_file() and not map_path.is_symlink():
        with map_path.open("rb") as file:
            if f'generator="{GENERATOR}"'.encode() in file.read(200):
                earlier.append(map_path)
    check_replaceable(bag.parent, [map_path.name], earlier)


def as_recorded(synthetic: SyntheticDrive, classes: bool = False) -> Drive:
    """With `classes`, each frame has its class labels too."""
    stamps_s = synthetic.stamps_s.tolist()
    frames = (Frame(stamp_s, synthetic.render(index)) for index, stamp_s in enumerate(stamps_s))
    gaze = (
        Gaze(stamp_s, u, v, int(code))
        for stamp_s, (u, v, code) in zip(stamps_s, synthetic.gaze().tolist(), strict=True)
    )
    labels = (
        ClassMap(stamp_s, cv2.imencode(".png", synthetic.labels(index))[1].ravel())
        for index, stamp_s in enumerate(stamps_s if classes else ())
    )
    (width, height), focal_px = synthetic.size, synthetic.focal_px
    camera = Camera((width, height), focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)
    sensors = synthetic.fixes(), synthetic.velocities(), gaze, labels
    events = interleave(frames, *sensors, camera=camera)
    return Drive(events, len(stamps_s), {"source": SYNTHETIC})
