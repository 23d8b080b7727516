"""Writing results so that nothing is left half-written or overwritten by surprise."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from driver_gaze_ros.core.errors import OutputError

_SCRATCH = ".partial-"
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@contextmanager
def staged(
    target: Path, *, force: bool = False, inputs: Iterable[Path | None] = ()
) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it to `target` if the block succeeds.

    A folder that exists is never removed: what was written moves into it, replacing only
    entries of the same name. Replacing anything takes `force`.
    """
    target = target.resolve()
    if target.exists() and any(path and path.exists() and target.samefile(path) for path in inputs):
        raise OutputError(f"{target} is an input of this command. Choose another output.")
    _refuse_to_replace(target, force)
    beside = target if target.is_dir() else target.parent
    try:
        beside.mkdir(parents=True, exist_ok=True)
        folder = TemporaryDirectory(prefix=_SCRATCH, dir=beside)
    except OSError as error:
        raise OutputError(f"Cannot write in {beside}: {error.strerror}. Choose another.") from error
    try:
        with folder as scratch:
            draft = Path(scratch, "new", target.name)
            draft.parent.mkdir()
            yield draft
            _flush(draft)
            _refuse_to_replace(target, force)  # it may have appeared in the meantime
            _publish(draft, target, aside=Path(scratch, "old"))
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OutputError(
            f"{target} was not written: {error.strerror}. Make room, or choose another disk."
        ) from error


def _refuse_to_replace(target: Path, force: bool) -> None:
    if target.is_dir():
        occupied = any(not entry.name.startswith(_SCRATCH) for entry in target.iterdir())
    elif (occupied := target.exists()) and not target.is_file():
        raise OutputError(f"{target} is a device or a pipe. Name a file or folder to write.")
    if occupied and not force:
        raise OutputError(f"{target} already exists. Choose another name, or pass --force.")


def _flush(draft: Path) -> None:
    """Without this, a power loss soon after the move could leave an empty file in place."""
    for file in filter(Path.is_file, (draft, *draft.rglob("*"))):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())


def _publish(draft: Path, target: Path, aside: Path) -> None:
    if target.exists() and target.is_dir() != draft.is_dir():
        found, wanted = ("folder", "file") if target.is_dir() else ("file", "folder")
        raise OutputError(f"{target} is a {found}. Name a {wanted} to write.")
    if not target.is_dir():
        draft.replace(target)
        return
    aside.mkdir()
    names = [entry.name for entry in draft.iterdir()]
    try:
        for name in names:
            if os.path.lexists(target / name):
                (target / name).replace(aside / name)
            (draft / name).replace(target / name)
    except BaseException:  # even Ctrl-C must not leave a mix of two results
        for name in names:
            if not (draft / name).exists():
                (target / name).replace(draft / name)
            if os.path.lexists(aside / name):
                (aside / name).replace(target / name)
        raise
