"""Writing outputs so that none is left half-written, and no user's file is lost.

One rule says what `--force` may replace. It never replaces an input. It replaces a file that the
user named as the output. In an output folder it replaces only what the same command wrote there
before, and all of that, so that the results of one run remain.
"""

import errno
import json
import os
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from driver_gaze_ros.core.errors import OutputError

_SCRATCH_PREFIX = ".partial-"
_DISK_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_CHECKSUM_BYTES = 1 << 20  # with the size, enough to tell files apart without reading whole videos


@contextmanager
def staged(
    target: Path,
    *,
    force: bool = False,
    inputs: Iterable[Path | None] = (),
    entries: Collection[str] = (),
    earlier: Collection[Path] = (),
) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it to `target` if the block succeeds.

    For a folder that a user names, give `entries` and `earlier` (see `check_replaceable`), or use
    `staged_results`. Without them a folder counts as the package's own, like a cache entry.
    """
    target, inputs = target.resolve(), list(inputs)

    def check() -> None:
        check_output(target, force=force, inputs=inputs, entries=entries, earlier=earlier)

    check()
    parent = target if target.is_dir() else target.parent
    try:
        parent.mkdir(parents=True, exist_ok=True)
        scratch_folder = TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=parent)
    except OSError as error:
        raise OutputError(f"Cannot write in {parent}: {error.strerror}. Choose another.") from error
    try:
        with scratch_folder as scratch:
            draft = Path(scratch, "new", target.name)
            draft.parent.mkdir()
            yield draft
            _flush(draft)
            if entries:
                entries = {*entries, *(entry.name for entry in draft.iterdir())}
            check()  # files may have appeared in the meantime
            _move_into_place(draft, target, earlier, backup=Path(scratch, "old"))
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        raise OutputError(
            f"{target} was not written: {error.strerror}. Make room, or choose another disk."
        ) from error


@contextmanager
def staged_results(
    folder: Path,
    command: str,
    entries: Collection[str],
    *,
    force: bool = False,
    inputs: Iterable[Path | None] = (),
) -> Iterator[Path]:
    """Like `staged`, for a folder in which this run of `command` may write the names `entries`.

    A name alone cannot tell our files from the user's, so a hidden manifest lists what was written.
    """
    manifest = folder.resolve() / f".driver-gaze-{command}.json"
    earlier = _unchanged_files(manifest)
    entries = [*entries, manifest.name]
    with staged(folder, force=force, inputs=inputs, entries=entries, earlier=earlier) as draft:
        yield draft
        written = {str(file.relative_to(draft)): _signature(file) for file in _files_in(draft)}
        (draft / manifest.name).write_text(json.dumps(written, indent=0, sort_keys=True))


def check_output(
    target: Path,
    *,
    force: bool = False,
    inputs: Iterable[Path | None] = (),
    entries: Collection[str] = (),
    earlier: Collection[Path] = (),
) -> None:
    """Raise what `staged` would. A command with several outputs checks them all before it works."""
    if not target.exists():
        return
    if target.is_dir():
        check_replaceable(target, entries, earlier, inputs)
        occupied = any(not entry.name.startswith(_SCRATCH_PREFIX) for entry in target.iterdir())
    elif target.is_file():
        _refuse_inputs([target], inputs)
        if entries:
            raise OutputError(f"{target} is a file. Name a folder to write.")
        occupied = True
    else:
        raise OutputError(f"{target} is a device or a pipe. Name a file or folder to write.")
    if occupied and not force:
        raise OutputError(f"{target} already exists. Choose another name, or pass --force.")


def check_replaceable(
    folder: Path,
    entries: Collection[str],
    earlier: Collection[Path],
    inputs: Iterable[Path | None] = (),
) -> None:
    """Refuse if a run in `folder` would replace an input or any other file of the user's.

    `entries` are the names that the run writes there. `earlier` are the files, at any depth, that
    the same command is known to have written before.
    """
    folder, inputs = folder.resolve(), list(inputs)
    if folder.exists() and any(path and path.exists() and folder.samefile(path) for path in inputs):
        raise OutputError(f"{folder} is an input of this command. Choose another output.")
    names = sorted({*entries, *_top_names(folder, earlier)})
    replaced = [file for name in names for file in _files_in(folder / name)]
    _refuse_inputs(replaced, inputs, output_folder=folder)
    ours = set(map(_location, earlier))
    for file in replaced:
        if file not in ours:
            raise OutputError(
                f"{file} is in the way, and --force replaces only files that it knows this "
                "command wrote. Move or delete it, or choose another output."
            )


def _refuse_inputs(
    replaced: list[Path], inputs: Iterable[Path | None], output_folder: Path | None = None
) -> None:
    """Files are compared by inode, which sees through symbolic and hard links."""
    by_inode = {_inode(file): file for file in replaced if file.exists()}
    if not by_inode:
        return
    for path in filter(None, inputs):
        source = path.resolve()
        if (
            source.suffix in (".mcap", ".db3", ".zstd")
            and source.with_name("metadata.yaml").exists()
        ):
            source = source.parent  # one file of a bag stands for the whole bag
        # Results may be kept in a subfolder of an input folder without being input themselves.
        for file in _files_in(source, skip=output_folder):
            if file.exists() and _inode(file) in by_inode:
                role = "an input" if file == source else f"part of {source}, an input"
                raise OutputError(
                    f"{by_inode[_inode(file)]} is {role} of this command. Choose another output."
                )


def _inode(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino


def _files_in(path: Path, skip: Path | None = None) -> Iterator[Path]:
    """Every file and link under a folder, or else the path itself if it exists."""
    if path.is_symlink() or not path.is_dir():
        if os.path.lexists(path):
            yield path
        return
    for parent, folders, files in os.walk(path):
        folders[:] = [name for name in sorted(folders) if Path(parent, name) != skip]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (Path(parent, name) for name in sorted(files) + links)


def _top_names(folder: Path, files: Iterable[Path]) -> set[str]:
    """The names in `folder` under which the files lie."""
    resolved = map(_location, files)
    return {file.relative_to(folder).parts[0] for file in resolved if folder in file.parents}


def _location(file: Path) -> Path:
    """The absolute path of the file itself, even if it is a link."""
    return file.parent.resolve() / file.name


def _signature(file: Path) -> str:
    if file.is_symlink():
        return f"link to {file.readlink()}"
    with file.open("rb") as stream:
        return f"{file.stat().st_size} {zlib.crc32(stream.read(_CHECKSUM_BYTES)):08x}"


def _unchanged_files(manifest: Path) -> list[Path]:
    """The manifest, and the files in it that are still as they were written."""
    try:
        signatures = dict(json.loads(manifest.read_bytes()))
    except (OSError, ValueError, TypeError):
        return []
    unchanged = [manifest]
    for name, signature in signatures.items():
        file = manifest.parent / name
        if file.is_file() and _location(file) == file and _signature(file) == signature:
            unchanged.append(file)
    return unchanged


def _flush(draft: Path) -> None:
    """Without this, a power loss soon after the move could leave an empty file in place."""
    for file in filter(Path.is_file, _files_in(draft)):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())


def _move_into_place(draft: Path, target: Path, earlier: Iterable[Path], backup: Path) -> None:
    if target.exists() and target.is_dir() != draft.is_dir():
        found, needed = ("folder", "file") if target.is_dir() else ("file", "folder")
        raise OutputError(f"{target} is a {found}. Name a {needed} to write.")
    if not target.is_dir():
        draft.replace(target)
        return
    backup.mkdir()
    new = {entry.name for entry in draft.iterdir()}
    names = sorted(new | _top_names(target, earlier))
    try:
        for name in names:
            if os.path.lexists(target / name):
                (target / name).replace(backup / name)
            if name in new:
                (draft / name).replace(target / name)
    except BaseException:  # even Ctrl-C must not leave a mix of two results
        for name in names:
            if name in new and not (draft / name).exists():
                (target / name).replace(draft / name)
            if os.path.lexists(backup / name):
                (backup / name).replace(target / name)
        raise
