"""Telling files apart by their whole content, without reading an hour's video at every start."""

import hashlib
import time
from pathlib import Path

from driver_gaze_ros.outputs import staged
from driver_gaze_ros.paths import cache_dir

_BLOCK_BYTES = 1 << 20
_SETTLED_S = 2.0  # file times can be this coarse, so a younger file may change unnoticed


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
