"""DR(eye)VE's runs as drives."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from driver_gaze_ros.core.camera import DEFAULT_FOV_DEG, Camera, rescale
from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.errors import InputError, SettingError, did_you_mean
from driver_gaze_ros.core.frame import Frame, FrameInfo, at_most
from driver_gaze_ros.core.gaze import Gaze, on_scene
from driver_gaze_ros.core.workers import prefetch
from driver_gaze_ros.drives.datasets import dreyeve_files as files
from driver_gaze_ros.drives.datasets.batch import CONVERTER_NOTE, Job, estimate_bytes
from driver_gaze_ros.drives.datasets.dreyeve_files import FRAME_SIZE, RATE_HZ, stamp_of
from driver_gaze_ros.drives.datasets.flow import with_fixations
from driver_gaze_ros.drives.datasets.footage import TRUTH_WIDTH, to_truth_map
from driver_gaze_ros.drives.datasets.labels import changes, read_labels
from driver_gaze_ros.drives.drive import Drive, Labels, Stamped, TruthMap, interleave
from driver_gaze_ros.drives.truth import HALF_WINDOW_S
from driver_gaze_ros.drives.video import Video
from driver_gaze_ros.messages.images import decode_image

LOG, VIDEO = "speed_course_coord.txt", "video_garmin.avi"
MAPS = {"salmaps": "salmaps", "original": "video_saliency.avi"}
TRUTHS = ("fixations", *MAPS, "none")
LAST_TRAINING_RUN, LAST_VALIDATION_RUN = 34, 37
CREDIT = "DR(eye)VE: Alletto, Palazzi et al."
# No calibration is published. The principal point is where gaze peaks on the straight stretches
# of runs 1-34, so that it stands for straight ahead.
CAMERA = replace(Camera.from_fov((1920, 1080), DEFAULT_FOV_DEG), cx=941.0, cy=462.0)
TERMS = "academic and non-commercial use only"


@dataclass(frozen=True)
class Options:
    """Without a `truth`, the annotations' fixations are taken, else the original maps, if any."""

    annotations: Path | None = None
    truth: str | None = None
    width: int = 960
    flow: bool = True
    future_velocity: bool = False


def plan(data: Path, runs: Collection[int] | None, options: Options) -> list[Job]:
    """A job for each of `runs`, or for all. `data` is the folder of runs, or its parent."""
    folders = _find_runs(data)
    root = next(iter(folders.values())).parent
    if missing := sorted(set(runs or ()) - folders.keys()):
        raise InputError(f"{root} has no run {', '.join(map(str, missing))}. Change --runs.")
    folders = {run: folder for run, folder in folders.items() if not runs or run in runs}
    options = replace(options, truth=_choose_truth(options, folders.values()))
    design, spans = root / "dr(eye)ve_design.txt", root / "subsequences.txt"
    conditions = files.read_conditions(design) if design.is_file() else {}
    subsequences = files.read_subsequences(spans) if spans.is_file() else []
    return [
        _job(folder, options, conditions.get(run, {}), [s[1:] for s in subsequences if s[0] == run])
        for run, folder in folders.items()
    ]


def _find_runs(data: Path) -> dict[int, Path]:
    for pattern in (f"[0-9][0-9]/{LOG}", f"*/[0-9][0-9]/{LOG}"):
        if logs := sorted(data.glob(pattern)):
            if len({log.parent.parent for log in logs}) > 1:
                raise InputError(f"{data} holds several folders of runs. Name one of them.")
            return {int(log.parent.name): log.parent for log in logs}
    raise InputError(f"{data} holds no DR(eye)VE runs. Name the folder that has 01/{LOG}.")


def _choose_truth(options: Options, folders: Iterable[Path]) -> str:
    if options.truth and options.truth not in TRUTHS:
        raise SettingError(
            f"Unknown truth '{options.truth}'. {did_you_mean(options.truth, TRUTHS)}"
        )
    if options.truth == "fixations" and not options.annotations:
        raise SettingError("The fixations are SCOUT's: name their folder with --annotations.")
    if options.truth or options.annotations:
        return options.truth or "fixations"
    return "original" if any((f / MAPS["original"]).exists() for f in folders) else "none"


def _job(
    folder: Path, options: Options, conditions: dict[str, str], spans: list[tuple[range, str]]
) -> Job:
    run, truth, has_video = int(folder.name), str(options.truth), (folder / VIDEO).exists()
    needed = [
        *_annotation_files(folder, options),
        *([folder / MAPS[truth]] if truth in MAPS else []),
    ]
    if absent := next((path for path in needed if not path.exists()), None):
        raise InputError(f"There is no {absent}. Check --annotations, --truth and --runs.")
    if truth == "fixations" and has_video and options.flow:
        truth = "moved_fixations"
    size = at_most(FRAME_SIZE, options.width) if has_video else FRAME_SIZE
    split = ("train", "validation", "test")[(run > LAST_TRAINING_RUN) + (run > LAST_VALIDATION_RUN)]
    notes = {
        "source": "dreyeve",
        "run": folder.name,
        "split": split,
        **conditions,
        "video": "yes" if has_video else "no",
        "size": f"{size[0]}x{size[1]}",
        "annotations": "yes" if options.annotations else "no",
        "truth": truth,
        "future_velocity": "yes" if options.future_velocity else "no",
    }
    if options.annotations or truth == "salmaps":
        notes |= CONVERTER_NOTE
    count = len((folder / LOG).read_bytes().strip().splitlines())
    size_bytes = estimate_bytes(count, size if has_video else None, truth in MAPS)
    open_run = partial(_drive, folder, options, truth, size, spans)
    return Job(folder.name, notes, count, size_bytes, open_run, inputs=[folder])


def _annotation_files(folder: Path, options: Options) -> list[Path]:
    names = f"gaze_data/{folder.name}.txt", f"vehicle_data/{folder.name}.xlsx"
    return [options.annotations / name for name in names] if options.annotations else []


def _drive(
    folder: Path,
    options: Options,
    truth: str,
    size: tuple[int, int],
    spans: list[tuple[range, str]],
) -> Drive:
    log = files.VehicleLog(folder / LOG)
    video = Video(folder / VIDEO) if (folder / VIDEO).exists() else None
    count = min(log.frame_count, (video and video.frame_count) or log.frame_count)
    gaze, labels, credit = [], {}, CREDIT
    if options.annotations:
        gaze_file, sheet = _annotation_files(folder, options)
        gaze, labels = _resized(files.read_gaze(gaze_file), size), read_labels(sheet)
        credit += "; gaze and labels: Kotseruba and Tsotsos (SCOUT)"

    frames: Iterable[Stamped] = (FrameInfo(stamp_of(n), size) for n in range(1, count + 1))
    if video:
        frames = prefetch(_pictures(video, count, size))
        if truth == "moved_fixations":
            frames = with_fixations(frames, _points_by_index(gaze))
    end_s = stamp_of(count) + HALF_WINDOW_S
    sensors: list[Iterable[Stamped]] = [log.fixes, gaze]
    if options.future_velocity:
        sensors.append(log.velocities())
    events = interleave(
        frames,
        *(takewhile(lambda reading: reading.stamp_s < end_s, sensor) for sensor in sensors),
        changes(_labels(labels, spans, count)),
        prefetch(_truth_maps(folder / MAPS[truth], count)) if truth in MAPS else (),
        camera=CAMERA.resized(size),
    )
    notes = {
        "dropped_speeds": str(np.isnan(log.speeds_kmh).sum()),
        "dropped_courses": str(np.isnan(log.courses_deg).sum()),
        "camera": f"assumed: a {DEFAULT_FOV_DEG:.0f} degree pinhole, centred on straight ahead",
        "credit": credit,
        "terms": TERMS,
    }
    return Drive(events, count, notes)


def _pictures(video: Video, count: int, size: tuple[int, int]) -> Iterator[Frame]:
    """The text files count frames, so one that is lost would shift all that follow."""
    number = 0
    for number, frame in enumerate(islice(video.frames(size=size), count), start=1):
        yield replace(frame, stamp_s=stamp_of(number))
    if number < count:
        raise InputError(f"Only {number} of {count} frames of {video.path} decode. Is it whole?")


def _truth_maps(path: Path, count: int) -> Iterator[TruthMap]:
    if not path.is_dir():
        for frame in _pictures(Video(path), count, at_most(FRAME_SIZE, TRUTH_WIDTH)):
            yield to_truth_map(frame.stamp_s, frame.pixels)
        return
    pictures = {
        number: path / f"{number - files.SCOUT_FIRST_FRAME:06d}.png"
        for number in range(1, count + 1)
    }
    if not any(file.is_file() for file in pictures.values()):
        raise InputError(f"{path} holds no maps named 000001.png onward.")
    for number, file in pictures.items():
        if file.is_file():
            yield to_truth_map(stamp_of(number), decode_image(file.read_bytes(), str(file)))


def _resized(gaze: list[Gaze], size: tuple[int, int]) -> list[Gaze]:
    points = rescale(np.array([(g.u, g.v) for g in gaze]), FRAME_SIZE, size).tolist()
    return [Gaze(g.stamp_s, u, v, g.code) for g, (u, v) in zip(gaze, points, strict=True)]


def _points_by_index(gaze: list[Gaze]) -> dict[int, Floats]:
    points = defaultdict(list)
    for sample in filter(on_scene, gaze):
        points[round((sample.stamp_s - stamp_of(1)) * RATE_HZ)].append((sample.u, sample.v))
    return {index: np.array(found) for index, found in points.items()}


def _labels(
    by_frame: dict[int, dict[str, str]], spans: list[tuple[range, str]], count: int
) -> Iterator[Labels]:
    marked = {
        number: {"subsequence": label, "span": f"{frames[0]}-{frames[-1]}"}
        for frames, label in spans
        for number in frames
    }
    unmarked = {"subsequence": "none", "span": "none"}
    for number in range(1, count + 1):
        yield Labels(stamp_of(number), by_frame.get(number, {}) | marked.get(number, unmarked))
