"""Where the package's own files are, however it was installed."""

import os
from pathlib import Path

PACKAGE = "driver_gaze_ros"
# For `python -m`, which would otherwise import from the working directory first: beside a clone,
# it would take that folder for the package.
SAFE_IMPORTS = {"PYTHONSAFEPATH": "1"}


def share_dir() -> Path:
    """The folder that holds `config/`, `launch/` and `models/`."""
    source = Path(__file__).resolve().parent
    if (source.parent / "package.xml").is_file():
        return source.parent
    # pip and colcon both install data under the same prefix as the code.
    installed = (prefix / "share" / PACKAGE for prefix in source.parents)
    return next(folder for folder in installed if folder.is_dir())


def cache_dir() -> Path:
    """Where files that can be made again are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / PACKAGE
