"""Where the package's data and cache are, and content hashes of files."""

import hashlib
import os
import time
from pathlib import Path

from driver_gaze_ros.core.outputs import staged

PACKAGE = "driver_gaze_ros"
# For `python -m`, which would otherwise import from the working directory first: beside a clone,
# it would take that folder for the package.
SAFE_IMPORTS = {"PYTHONSAFEPATH": "1"}

_BLOCK_BYTES = 1 << 20
_SETTLED_S = 2.0  # file times can be this coarse, so a younger file may change unnoticed


def share_dir() -> Path:
    """The folder that holds `config/`, `launch/` and `models/`."""
    source = Path(__file__).resolve().parents[1]
    if (source.parent / "package.xml").is_file():
        return source.parent
    # pip and colcon both install data under the same prefix as the code.
    installed = (prefix / "share" / PACKAGE for prefix in source.parents)
    return next(folder for folder in installed if folder.is_dir())


def cache_dir() -> Path:
    """Where files that can be made again are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / PACKAGE


def fingerprint(file: Path) -> bytes:
    """The file's SHA-256, remembered for as long as the file system shows it untouched."""
    status = file.stat()
    # Any write moves ctime, which no program can set back.
    state = file.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    memo = cache_dir() / "fingerprints" / hashlib.sha256(repr(state).encode()).hexdigest()
    if memo.is_file():
        return memo.read_bytes()
    settled = time.time() - status.st_ctime > _SETTLED_S
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
    if settled:
        with staged(memo, force=True) as draft:
            draft.write_bytes(digest.digest())
    return digest.digest()
