"""What a backend compiles from a checkpoint: cached, and checked against eager before each use."""

import fcntl
import hashlib
import logging
import os
import platform
import subprocess
import sys
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from driver_gaze_ros import networks
from driver_gaze_ros.core.errors import DriverGazeError, ModelError
from driver_gaze_ros.core.files import SAFE_IMPORTS, cache_dir, fingerprint
from driver_gaze_ros.core.outputs import staged
from driver_gaze_ros.inference.backends import self_check
from driver_gaze_ros.inference.backends.backend import KINDS, Backend, BackendError

EXIT_REFUSED = 65  # the build has printed a message for the user

logger = logging.getLogger(__name__)


class EngineCache:
    def __init__(self, checkpoint: Path, backend: str, device: str) -> None:
        self.checkpoint, self.backend, self.device = checkpoint, backend, device
        self.precision = KINDS[backend].precision

    @cached_property
    def folder(self) -> Path:
        """Named by the hardware, the libraries' versions, our code, and the checkpoint, which
        holds the shapes and the weights."""
        setting = platform.machine(), version("torch"), *self.module.depends_on(self.device)
        digest = hashlib.sha256(repr(setting).encode())
        for package in (networks.__file__, __file__):
            for source in sorted(Path(package).parent.rglob("*.py")):
                digest.update(source.read_bytes())
        digest.update(fingerprint(self.checkpoint))
        return cache_dir() / "backends" / f"{self.backend}-{digest.hexdigest()[:24]}"

    @property
    def module(self) -> ModuleType:
        return import_module(f"{__package__}.{KINDS[self.backend].module}")

    @property
    def is_built(self) -> bool:
        return self.folder.is_dir()

    def build(self, *, again: bool = False) -> None:
        """Unless it has been built, or another process is at it, which is then waited for."""
        if self.is_built and not again:
            return
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with self.folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if again or not self.is_built:
                self._compile()

    def _compile(self) -> None:
        """In a process of its own, so that a node which serves ONNX never holds torch, and a
        compiler that crashes takes nothing with it."""
        logger.info("Preparing %s for %s. This happens once.", self.checkpoint.name, self.backend)
        with staged(self.folder, force=True) as draft:
            arguments = self.checkpoint, self.backend, self.device, draft
            result = subprocess.run(
                [sys.executable, "-m", f"{__package__}.build", *map(str, arguments)],
                capture_output=True,
                text=True,
                env=os.environ | SAFE_IMPORTS,
            )
            if result.returncode == EXIT_REFUSED:
                raise ModelError(result.stdout.splitlines()[-1])
            if result.returncode:
                log = self.folder.with_suffix(".log")
                log.write_text(result.stderr)
                raise BackendError(
                    f"The {self.backend} backend could not compile {self.checkpoint.name}. "
                    f"The reason is in {log}."
                )

    def load(self, threads: int) -> Backend:
        try:
            backend = Backend(self.backend, self.device, threads, self.module.load(self, threads))
            fault = self_check.fault(backend, self.folder)
        except BackendError:
            fault = "it gives no density"
        except DriverGazeError:
            raise
        except Exception as error:  # each runtime has errors of its own
            fault = " ".join(str(error).split())[:200]
        if fault:
            raise BackendError(
                f"The {self.backend} backend failed its self-check on {self.checkpoint.name} "
                f"({fault}). Build it again with `driver-gaze prepare --force`, or use another."
            )
        return backend
