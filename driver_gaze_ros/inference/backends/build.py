"""The process that compiles an artefact: `python -m … CHECKPOINT BACKEND DEVICE FOLDER`."""

import sys
from pathlib import Path

from driver_gaze_ros.core.errors import DriverGazeError
from driver_gaze_ros.inference.backends import eager, self_check
from driver_gaze_ros.inference.backends.dummy_input import dummy_input
from driver_gaze_ros.inference.backends.engine_cache import EXIT_REFUSED, EngineCache
from driver_gaze_ros.networks.header import read_header


def build(artefact: EngineCache, folder: Path) -> None:
    folder.mkdir()
    sample = dummy_input(read_header(artefact.checkpoint).inputs)
    self_check.store(folder, sample, eager.load(artefact.checkpoint, "cpu")(sample))
    artefact.module.build(artefact, folder)


if __name__ == "__main__":
    checkpoint, backend, device, folder = sys.argv[1:]
    try:
        build(EngineCache(Path(checkpoint), backend, device), Path(folder))
    except DriverGazeError as error:
        print(error)
        sys.exit(EXIT_REFUSED)
