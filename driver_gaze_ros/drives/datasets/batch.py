"""Converting many recordings at once, and picking up where an earlier attempt stopped."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from rich.filesize import decimal

from driver_gaze_ros.core.errors import InputError, OutputError
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.drives.bag_writer import check_bag_output, write_bag
from driver_gaze_ros.drives.drive import Drive, is_bag

FASTEST_KMH = 250  # a logged speed above this is a misreading
JPEG_BYTES_PER_PIXEL = 0.25  # on the safe side for road scenes
OTHER_BYTES_PER_FRAME = 1_000
TRUTH_MAP_BYTES = 15_000
# Incremented when SCOUT's annotations are read differently, so that resuming cannot mix the two.
CONVERTER_NOTE = {"converter_version": "2"}


@dataclass(frozen=True)
class Job:
    """One bag to write. Its `notes` hold every option that shapes it, to recognise a stale bag."""

    name: str
    notes: dict[str, str]
    frame_count: int
    size_bytes: float
    open: Callable[[], Drive]
    inputs: Sequence[Path] = ()


def estimate_bytes(frame_count: int, image_size: tuple[int, int] | None, truth_maps: bool) -> float:
    image_bytes = JPEG_BYTES_PER_PIXEL * image_size[0] * image_size[1] if image_size else 0
    return frame_count * (image_bytes + truth_maps * TRUTH_MAP_BYTES + OTHER_BYTES_PER_FRAME)


def unfinished(jobs: Sequence[Job], folder: Path) -> list[Job]:
    """The jobs whose bag is missing. A bag that was made with other options is an error."""
    missing = []
    for job in jobs:
        if not is_bag(folder / job.name):
            missing.append(job)
            continue
        notes = Bag(folder / job.name).notes
        for key in job.notes:
            if notes.get(key) != job.notes[key]:
                raise OutputError(
                    f"{folder / job.name} was made with {key} '{notes.get(key, 'unknown')}', not "
                    f"'{job.notes[key]}'. Choose another folder, or pass --force to convert again."
                )
    return missing


def check_outputs(jobs: Sequence[Job], folder: Path, force: bool) -> None:
    """Refuse at once if any bag would replace an input or a file of the user's."""
    for job in jobs:
        check_bag_output(folder / job.name, job.notes["source"], force=force, inputs=job.inputs)


def check_space(jobs: Sequence[Job], folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    needed, free = sum(job.size_bytes for job in jobs), shutil.disk_usage(nearest).free
    if needed > free:
        raise OutputError(
            f"The bags need about {decimal(round(needed))} and {folder} has {decimal(free)} "
            "free. Pass a smaller --width, convert fewer, or choose another disk."
        )


def convert_all(
    jobs: Sequence[Job], folder: Path, workers: int, force: bool, on_frame: Callable[[], None]
) -> Iterator[tuple[Job, dict[str, str] | InputError]]:
    """Write the bags, and yield each job with its bag's notes, or else its error.

    Threads are enough: decoding, flow and JPEG all release the GIL.
    """
    stopping = Event()

    def advance() -> None:
        if stopping.is_set():
            raise CancelledError
        on_frame()

    def convert(job: Job) -> tuple[Job, dict[str, str] | InputError]:
        try:
            drive = job.open()
            drive = replace(drive, notes=job.notes | drive.notes)
            write_bag(drive, folder / job.name, force=force, on_frame=advance)
        except InputError as error:
            return job, error.with_traceback(None)
        return job, drive.notes

    with ThreadPoolExecutor(workers) as pool:
        try:
            yield from pool.map(convert, jobs)
        finally:
            stopping.set()  # on Ctrl-C, the writers give up and remove their drafts
