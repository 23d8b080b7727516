"""A synthetic drive as its sensors would have recorded it."""

from driver_gaze_ros.drives.drive import Drive, Gaze, interleave
from driver_gaze_ros.drives.synthetic.drive import SyntheticDrive
from driver_gaze_ros.inference.camera import Camera
from driver_gaze_ros.inference.frame import Frame

SYNTHETIC = "synthetic"


def recorded(synthetic: SyntheticDrive) -> Drive:
    stamps_s = synthetic.stamps_s.tolist()
    frames = (Frame(stamp_s, synthetic.render(index)) for index, stamp_s in enumerate(stamps_s))
    gaze = (
        Gaze(stamp_s, u, v, int(code))
        for stamp_s, (u, v, code) in zip(stamps_s, synthetic.gaze().tolist(), strict=True)
    )
    (width, height), focal_px = synthetic.size, synthetic.focal_px
    camera = Camera((width, height), focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)
    events = interleave(frames, synthetic.fixes(), synthetic.velocities(), gaze, camera=camera)
    return Drive(events, len(stamps_s), {"source": SYNTHETIC})
