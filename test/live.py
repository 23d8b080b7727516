"""Starting the real graph as a user does, and listening to it."""

import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from driver_gaze_ros.nodes.runtime import temporary_node

DRIVER_GAZE_LAUNCH = (Path(sys.executable).with_name("driver-gaze"), "launch")
TIMEOUT_S = 120


class Graph:
    def __init__(self, node, executor, process, log):
        self.node, self.executor, self.process, self._log = node, executor, process, log
        self.received = defaultdict(list)
        self.listen({"/diagnostics": DiagnosticArray})

    def listen(self, types):
        for topic, message_type in types.items():
            self.node.create_subscription(message_type, topic, self.received[topic].append, 500)

    def until(self, condition, meanwhile=lambda: None, check_alive=True):
        """Spin until `condition()` holds, calling `meanwhile` ten times a second."""
        deadline, due = time.monotonic() + TIMEOUT_S, 0
        while not (result := condition()):
            assert time.monotonic() < deadline, self.log
            if time.monotonic() > due:
                assert not check_alive or self.process.poll() is None or condition(), self.log
                meanwhile()
                due = time.monotonic() + 0.1
            self.executor.spin_once(timeout_sec=0.02)
        return result

    def until_it_ends(self):
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode

    def status(self, name):
        statuses = [s for m in self.received["/diagnostics"] for s in m.status if s.name == name]
        return statuses[-1] if statuses else None

    def says(self, name, words):
        return (status := self.status(name)) and words in status.message

    def value(self, name, key):
        return (status := self.status(name)) and {v.key: v.value for v in status.values}.get(key)

    def refusal(self, node, **values):
        """Set a node's parameters, and return its reasons for refusing any."""
        client = self.node.create_client(SetParameters, f"{node}/set_parameters")
        self.until(client.service_is_ready)
        parameters = [Parameter(k, value=v).to_parameter_msg() for k, v in values.items()]
        future = client.call_async(SetParameters.Request(parameters=parameters))
        self.until(future.done)
        self.node.destroy_client(client)
        return "".join(result.reason for result in future.result().results)

    def children(self):
        """Module name to process id."""
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        pids = [int(pid) for task in tasks for pid in task.read_text().split()]
        commands = {pid: Path(f"/proc/{pid}/cmdline").read_text().split("\0") for pid in pids}
        return {words[2].split(".")[-1]: pid for pid, words in commands.items() if len(words) > 2}

    @property
    def log(self):
        return Path(self._log.name).read_text()


def _restore_sigint():
    """A shell's background job ignores it, and `ros2 launch` would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def launched(launcher=DRIVER_GAZE_LAUNCH, beside=None, **arguments):
    """A second graph is launched `beside` the first, whose listening node it shares."""
    command = [*launcher, *(f"{name}:={value}" for name, value in arguments.items())]
    listener = nullcontext((beside.node, beside.executor)) if beside else temporary_node("listener")
    with listener as (node, executor), tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, stdin=subprocess.DEVNULL, preexec_fn=_restore_sigint
        )
        graph = Graph(node, executor, process, log)
        try:
            yield graph
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(TIMEOUT_S)
        assert "Traceback" not in graph.log, graph.log


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"
