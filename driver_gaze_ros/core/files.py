"""Where the package's data and cache are, and content hashes of files."""

import hashlib
import os
import time
from pathlib import Path

from driver_gaze_ros.core.errors import OutputError
from driver_gaze_ros.core.outputs import staged

PACKAGE = "driver_gaze_ros"
# For `python -m`, which would otherwise import from the working directory first: beside a clone,
# it would take that folder for the package.
SAFE_IMPORTS = {"PYTHONSAFEPATH": "1"}

_BLOCK_BYTES = 1 << 20
_CTIME_RESOLUTION_S = 2.0  # at worst, so a younger file may change unnoticed


def share_dir() -> Path:
    """The folder that holds `config/`, `launch/` and `models/`."""
    source = Path(__file__).resolve().parents[1]
    if (source.parent / "package.xml").is_file():
        return source.parent
    # pip and colcon both install data under the same prefix as the code.
    installed = (prefix / "share" / PACKAGE for prefix in source.parents)
    return next(folder for folder in installed if folder.is_dir())


def cache_dir() -> Path:
    """The folder for files that can be rebuilt, which is created if need be.

    A read-only cache that already holds files is accepted: a vehicle may be shipped with one.
    """
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / PACKAGE
    if not ensure_writable(folder) and not _has_entries(folder):
        raise _unwritable_cache(folder)
    return folder


def writable_cache_dir(name: str) -> Path:
    """A subfolder of the cache, for a caller that is about to add to it."""
    folder = cache_dir() / name
    if not ensure_writable(folder):
        raise _unwritable_cache(folder)
    return folder


def ensure_writable(folder: Path) -> bool:
    """Create the folder if it is missing. Returns whether files can be written in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK | os.X_OK)


def _unwritable_cache(folder: Path) -> OutputError:
    return OutputError(
        f"The cache folder {folder} cannot be written. Set XDG_CACHE_HOME to a writable folder."
    )


def _has_entries(folder: Path) -> bool:
    try:
        return any(folder.iterdir())
    except OSError:
        return False


def fingerprint(file: Path) -> bytes:
    """The file's SHA-256, cached for as long as the file system shows it unchanged."""
    status = file.stat()
    # Any write moves ctime, which no program can set back.
    state = file.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    try:
        entry = cache_dir() / "fingerprints" / hashlib.sha256(repr(state).encode()).hexdigest()
    except OutputError:
        return _sha256(file)
    if entry.is_file():
        return entry.read_bytes()
    is_settled = time.time() - status.st_ctime > _CTIME_RESOLUTION_S
    digest = _sha256(file)
    if is_settled and ensure_writable(entry.parent):
        with staged(entry, force=True) as draft:
            draft.write_bytes(digest)
    return digest


def _sha256(file: Path) -> bytes:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.digest()
