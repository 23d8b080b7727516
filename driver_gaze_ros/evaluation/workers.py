"""Scoring many bags at once. Reading and matching hold the interpreter's lock, hence processes."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event

from driver_gaze_ros.core.context import Floats
from driver_gaze_ros.core.errors import ModelError
from driver_gaze_ros.drives.bag_reader import Bag
from driver_gaze_ros.evaluation.plan import Plan
from driver_gaze_ros.evaluation.scoring import Run, Scorer

_POLL_S = 0.2
_work: Callable[[Bag], tuple[Run, Floats]]  # of this process, if it is a worker


def score_in_parallel(
    plan: Plan, jobs: int, advance: Callable[[int], None]
) -> Iterator[tuple[Run, Floats]]:
    """What `Scorer` gives for each bag, in order. `advance` is told of the frames done."""
    context = multiprocessing.get_context("spawn")  # ONNX Runtime and CUDA do not survive a fork
    done, stopping, told = context.Value("q", 0), context.Event(), 0
    with ProcessPoolExecutor(jobs, context, _start, (plan, done, stopping)) as pool:
        try:
            pending = deque(pool.submit(_score, bag) for bag in plan.bags.values())
            while pending:
                if wait([pending[0]], _POLL_S).done:
                    yield pending.popleft().result()
                advance(new := done.value - told)
                told += new
        except BrokenProcessPool as error:
            raise ModelError("A worker died, perhaps out of memory. Pass fewer --jobs.") from error
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)


def _start(plan: Plan, done: "Synchronized[int]", stopping: Event) -> None:
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    scorer = Scorer(plan)

    def on_frame() -> None:
        if stopping.is_set():
            raise CancelledError
        with done.get_lock():
            done.value += 1

    _work = lambda bag: scorer(bag, on_frame)  # noqa: E731


def _score(bag: Bag) -> tuple[Run, Floats]:
    return _work(bag)
