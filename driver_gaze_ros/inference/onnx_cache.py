"""Exporting a checkpoint to ONNX, once."""

import hashlib
import logging
import os
import subprocess
import sys
from pathlib import Path

from driver_gaze_ros import networks
from driver_gaze_ros.errors import DriverGazeError, ModelError
from driver_gaze_ros.outputs import staged
from driver_gaze_ros.paths import SAFE_IMPORTS, cache_dir

logger = logging.getLogger(__name__)


def cached_onnx(checkpoint: Path) -> Path:
    """The exported model, keyed by the weights and by the code that gives them meaning."""
    digest = hashlib.sha256(checkpoint.read_bytes())
    for source in sorted(Path(networks.__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    target = cache_dir() / "onnx" / f"{digest.hexdigest()[:24]}.onnx"
    if not target.exists():
        logger.info("Preparing %s for ONNX Runtime. This happens once.", checkpoint.name)
        # In a process of its own, so that a node which then serves the model never holds torch.
        with staged(target, force=True) as draft:
            command = [sys.executable, "-m", __name__, str(checkpoint), str(draft)]
            result = subprocess.run(
                command, capture_output=True, text=True, env=os.environ | SAFE_IMPORTS
            )
            if result.returncode:
                raise ModelError(result.stdout.strip() or _failure(checkpoint, result.stderr))
    return target


def _failure(checkpoint: Path, log: str) -> str:
    return f"{checkpoint} could not be exported to ONNX. Try the eager backend.\n{log[-2000:]}"


def _export(checkpoint: Path, target: Path) -> None:
    import torch

    from driver_gaze_ros.networks.checkpoint import load_checkpoint

    class Served(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = load_checkpoint(checkpoint)
            self.example = self.network.example_inputs()

        def forward(self, *values: torch.Tensor) -> dict[str, torch.Tensor]:
            return self.network.outputs(**dict(zip(self.example, values, strict=True)))

    served = Served().eval()
    values = tuple(served.example.values())
    torch.onnx.export(
        served,
        values,
        target,
        input_names=list(served.example),
        output_names=list(served(*values)),
        dynamo=True,
        external_data=False,
        verbose=False,
    )


if __name__ == "__main__":
    try:
        _export(Path(sys.argv[1]), Path(sys.argv[2]))
    except DriverGazeError as error:
        print(error)
        sys.exit(1)
