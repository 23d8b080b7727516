"""Running the graph's processes where there is no `ros2 launch`."""

import ctypes
import logging
import os
import signal
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from time import monotonic

from driver_gaze_ros.bringup.graph import RESTART_DELAY_S, Next, Process
from driver_gaze_ros.core.errors import DriverGazeError

logger = logging.getLogger(__name__)

_GRACE_S = 5.0
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def require_ros() -> None:
    if not find_spec("rclpy"):
        raise DriverGazeError(
            "ROS 2 is not available. Source its setup.bash or, on a machine without ROS, "
            "install this package's `standalone` extra."
        )


class Supervisor:
    """Starts the processes on entry, and leaves none behind on exit."""

    def __init__(self, processes: Sequence[Process]) -> None:
        self.exit_code = 0
        self.children: dict[str, subprocess.Popen[bytes]] = {}
        self._processes = {process.name: process for process in processes}
        self._start_at_s = dict.fromkeys(self._processes, 0.0)

    def __enter__(self) -> "Supervisor":
        require_ros()
        self.poll()
        return self

    def __exit__(self, *exception: object) -> None:
        for child in self.children.values():
            child.terminate()
        deadline_s = monotonic() + _GRACE_S
        for child in self.children.values():
            try:
                child.wait(max(deadline_s - monotonic(), 0))
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()

    def poll(self) -> bool:
        """Restart what has died. False once the graph is over."""
        for name, child in list(self.children.items()):
            if (exit_code := child.poll()) is None:
                continue
            del self.children[name]
            after = self._processes[name].after(exit_code)
            if after is Next.STOP_GRAPH:
                self.exit_code = exit_code
                return False
            if after is Next.RESTART:
                logger.warning("%s ended with code %d. Starting it again.", name, exit_code)
                self._start_at_s[name] = monotonic() + RESTART_DELAY_S
        for name in [name for name, at_s in self._start_at_s.items() if at_s <= monotonic()]:
            del self._start_at_s[name]
            self.children[name] = _start(self._processes[name])
        return True


def _start(process: Process) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*process.command, "--ros-args", *process.ros_arguments],
        env=os.environ | process.environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,  # so that Ctrl-C comes to us alone
        # Should we be killed outright, the kernel tells the child to stop.
        preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM)),
    )
