"""The process that compiles an artefact: `python -m … CHECKPOINT BACKEND DEVICE FOLDER`."""

import sys
from pathlib import Path

from driver_gaze_ros.errors import DriverGazeError
from driver_gaze_ros.inference.backends import eager, self_check
from driver_gaze_ros.inference.backends.artefact import EXIT_REFUSED, Artefact
from driver_gaze_ros.inference.backends.probe import probe
from driver_gaze_ros.networks.header import read_header


def build(artefact: Artefact, folder: Path) -> None:
    folder.mkdir()
    sample = probe(read_header(artefact.checkpoint).inputs)
    self_check.store(folder, sample, eager.load(artefact.checkpoint, "cpu")(sample))
    artefact.module.build(artefact, folder)


if __name__ == "__main__":
    checkpoint, backend, device, folder = sys.argv[1:]
    try:
        build(Artefact(Path(checkpoint), backend, device), Path(folder))
    except DriverGazeError as error:
        print(error)
        sys.exit(EXIT_REFUSED)
