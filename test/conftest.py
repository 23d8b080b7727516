import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which are other people's and not part of the project."""
    folder = os.environ.get("DRIVER_GAZE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real recordings: set DRIVER_GAZE_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def driver_gaze():
    """Run the installed command as a user would; `ok` is whether it should succeed."""

    def run(*arguments, ok=True, timeout=300):
        command = [Path(sys.executable).with_name("driver-gaze"), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
        assert (result.returncode == 0) == ok, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run
