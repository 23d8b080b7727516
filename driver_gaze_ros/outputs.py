"""Writing results so that nothing is left half-written or overwritten by surprise."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from driver_gaze_ros.errors import OutputError


@contextmanager
def staged(target: Path, *, force: bool = False) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it to `target` if the block succeeds.

    A folder that exists is never removed: what was written moves into it, replacing only
    entries of the same name. Replacing anything takes `force`.
    """
    target = target.resolve()
    _refuse_to_replace(target, force)
    target.parent.mkdir(parents=True, exist_ok=True)
    beside = target if target.is_dir() else target.parent
    with TemporaryDirectory(prefix=".partial-", dir=beside) as scratch:
        draft = Path(scratch, "new", target.name)
        draft.parent.mkdir()
        yield draft
        if not target.is_dir():
            draft.replace(target)
        elif not draft.is_dir():
            raise OutputError(f"{target} is a folder. Name a file to write.")
        else:
            for entry in draft.iterdir():
                old = target / entry.name
                if old.is_dir():
                    old.replace(Path(scratch, f"old-{entry.name}"))
                entry.replace(old)


def _refuse_to_replace(target: Path, force: bool) -> None:
    occupied = any(target.iterdir()) if target.is_dir() else target.exists()
    if occupied and not force:
        raise OutputError(f"{target} already exists. Choose another name, or pass --force.")
