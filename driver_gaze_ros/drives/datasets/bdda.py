"""BDD-A's clips as drives. Camera, gaze maps, fixes and labels each have a rate of their own."""

import json
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from driver_gaze_ros.core.camera import DEFAULT_FOV_DEG, Camera
from driver_gaze_ros.core.context import Fix, Velocity
from driver_gaze_ros.core.errors import InputError
from driver_gaze_ros.core.frame import Frame, at_most
from driver_gaze_ros.core.workers import prefetch
from driver_gaze_ros.drives.datasets.batch import CONVERTER_NOTE, FASTEST_KMH, Job, estimate_bytes
from driver_gaze_ros.drives.datasets.ground_truth import label_changes, read_labels, to_truth_map
from driver_gaze_ros.drives.drive import UNDATED_START_S, Drive, Labels, TruthMap, interleave
from driver_gaze_ros.drives.video import Video

SPLITS = {"training": "train", "validation": "validation", "test": "test"}
FRAME_SIZE = 1280, 720
RATE_HZ = 30  # faster clips are thinned to this, since their ground truth is no faster
LABEL_RATE_HZ = 29
CREDIT = "BDD-A: Xia et al."
TERMS = "non-commercial use only"


@dataclass(frozen=True)
class _Clip:
    camera: Path
    gaze: Path
    gps: Path
    sheet: Path | None
    excluded: bool


def plan(data: Path, annotations: Path | None, width: int) -> tuple[list[Job], dict[str, str]]:
    """A job for each clip that can be used, and by name why each other one cannot."""
    videos = [v for s in SPLITS for v in sorted(data.glob(f"{s}/camera_videos/[!.]*.mp4"))]
    if not videos:
        raise InputError(f"{data} is not BDD-A. Name the folder that has training/camera_videos.")
    excluded = _read_excluded(annotations / "exclude_videos.json") if annotations else {}
    size = at_most(FRAME_SIZE, width)
    jobs, unusable = [], {}
    for video in videos:
        split, number = video.parents[1], video.stem
        sheet = annotations / "vehicle_data" / f"{number}.xlsx" if annotations else None
        clip = _Clip(
            video,
            split / "gazemap_videos" / f"{number}_pure_hm.mp4",
            split / "gps_jsons" / f"{number}.json",
            sheet if sheet and sheet.is_file() else None,
            number in excluded.get(split.name, ()),
        )
        name = f"{split.name}/{number}"
        notes = {
            "source": "bdda",
            "run": number,
            "split": SPLITS[split.name],
            "video": "yes",
            "size": f"{size[0]}x{size[1]}",
            "annotations": "yes" if annotations else "no",
            "truth": "gazemaps",
            "future_velocity": "no",
        }
        if annotations:
            notes |= CONVERTER_NOTE
        try:
            if not clip.gaze.is_file():
                raise InputError("It has no gaze map.")
            camera = Video(video)
        except InputError as error:
            unusable[name] = str(error)
            continue
        count = math.ceil((camera.frame_count or 0) / _stride(camera))
        size_bytes = estimate_bytes(count, size, truth_maps=True)
        jobs.append(Job(name, notes, count, size_bytes, partial(_drive, clip, size), [video]))
    return jobs, unusable


def _drive(clip: _Clip, size: tuple[int, int]) -> Drive:
    start_s, fixes, velocities = _read_gps(clip.gps)
    video = Video(clip.camera)
    frames = prefetch(video.frames(start_s, size=size, stride=_stride(video)))
    events = interleave(
        _with_truth(frames, Video(clip.gaze), start_s),
        fixes,
        velocities,
        label_changes(_labels(clip, start_s)),
        camera=Camera.from_fov(size, DEFAULT_FOV_DEG),
    )
    notes = {
        "dropped_velocities": str(len(fixes) - len(velocities)),
        "camera": f"assumed: a {DEFAULT_FOV_DEG:.0f} degree pinhole",
        "credit": CREDIT + ("; labels: Kotseruba and Tsotsos (SCOUT)" if clip.sheet else ""),
        "terms": TERMS,
    }
    return Drive(events, notes=notes)


def _stride(video: Video) -> int:
    return max(1, round(video.rate_hz / RATE_HZ))


def _with_truth(frames: Iterator[Frame], gaze: Video, start_s: float) -> Iterator[Frame | TruthMap]:
    """Each frame, after the gaze map that is nearest in time, for as long as there is one."""
    maps = gaze.frames(start_s)
    nearest = next(maps, None)
    for frame in frames:
        while nearest and nearest.stamp_s < frame.stamp_s - 0.5 / gaze.rate_hz:
            nearest = next(maps, None)
        if nearest:
            # The video was shown between black bars.
            width, height = nearest.size
            bar = max(0, (height - width * FRAME_SIZE[1] // FRAME_SIZE[0]) // 2)
            yield to_truth_map(frame.stamp_s, nearest.pixels[bar : height - bar])
        yield frame


def _labels(clip: _Clip, start_s: float) -> Iterator[Labels]:
    by_frame = read_labels(clip.sheet, kmh_per_unit=3.6) if clip.sheet else {0: {}}
    exclusion = {"left_out": "excluded"} if clip.excluded else {}
    for frame, values in by_frame.items():
        yield Labels(start_s + frame / LABEL_RATE_HZ, values | exclusion)


def _read_gps(path: Path) -> tuple[float, list[Fix], list[Velocity]]:
    """The first frame's stamp, the phone's fixes, and the velocity at those that have one."""
    if not path.is_file():
        return UNDATED_START_S, [], []
    fixes, velocities = [], []
    try:
        log = json.loads(path.read_bytes())
        for location in sorted(log["locations"], key=lambda location: location["timestamp"]):
            stamp_s, accuracy_m = location["timestamp"] / 1000, location.get("accuracy") or 0
            lat, lon = float(location["latitude"]), float(location["longitude"])
            fixes.append(Fix(stamp_s, lat, lon, accuracy_m if accuracy_m > 0 else None))
            speed, course = location.get("speed", -1), location.get("course", -1)  # -1 is unknown
            if speed == 0 or (0 < speed <= FASTEST_KMH / 3.6 and 0 <= course <= 360):
                east, north = math.sin(math.radians(course)), math.cos(math.radians(course))
                velocities.append(Velocity(stamp_s, speed * east, speed * north))
        return log["startTime"] / 1000, fixes, velocities
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a BDD-A GPS log: {error!r}. Download it again.") from None


def _read_excluded(path: Path) -> dict[str, Collection[str]]:
    """The clips of each split that SCOUT's authors leave out."""
    try:
        return {split: set(map(str, ids)) for split, ids in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Check --annotations.") from None
