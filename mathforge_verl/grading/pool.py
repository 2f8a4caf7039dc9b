"""Worker processes for symbolic work.

They are plain subprocesses. `multiprocessing` would either fork a process full of threads, such as a Ray actor, or
import the caller's main script again.
"""

import atexit
import os
import signal
import subprocess
import sys
import threading
from multiprocessing import Pipe

from mathforge_verl.errors import MathforgeError
from mathforge_verl.grading.verdict import Reason

# Counted in CPU time, so that a busy machine does not change a verdict.
DEADLINE_CPU_SECONDS = 1.0
# For a worker that uses no CPU and still does not answer.
DEADLINE_WALL_SECONDS = 30.0
START_SECONDS = 120.0
MEMORY_CAP_BYTES = 2**30

_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from mathforge_verl.grading.worker import serve; serve()"


class NoVerdict(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class Worker:
    def __init__(self) -> None:
        self._connection, far_end = Pipe()
        with far_end:
            # Its own session keeps Ctrl-C from it. It leaves when this end of the pipe closes.
            self.process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, *map(str, sys.path)], stdin=far_end.fileno(), start_new_session=True
            )
        try:
            self._receive(START_SECONDS)
        except NoVerdict:
            # Carrying on would score every symbolic answer as zero.
            raise MathforgeError(
                f"The grader's worker process did not start (exit status {self.process.returncode}). "
                "Its own error, if any, is printed above."
            ) from None

    def ask(self, answer: str, gold: str) -> Reason:
        return self._receive(DEADLINE_WALL_SECONDS, (answer, gold))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self._connection.close()

    def _receive(self, seconds: float, request: tuple[str, str] | None = None) -> Reason:
        try:
            if request:
                self._connection.send(request)
            if self._connection.poll(seconds):
                return self._connection.recv()
        except (EOFError, OSError):
            self.stop()
            raise NoVerdict(Reason.TIMED_OUT if self.process.returncode == -signal.SIGPROF else Reason.ERROR) from None
        except BaseException:
            self.stop()
            raise
        self.stop()
        raise NoVerdict(Reason.TIMED_OUT)


class Pool:
    """Lends each calling thread a worker, and starts one only when none is idle."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.forget_workers()

    def forget_workers(self) -> None:
        self._slots = threading.Semaphore(self.size)
        self._idle: list[Worker] = []

    def matches(self, answer: str, gold: str) -> bool:
        with self._slots:
            worker = self._take_idle() or Worker()
            reason = worker.ask(answer, gold)
            self._idle.append(worker)
        if reason is Reason.ERROR:
            raise NoVerdict(reason)
        return reason is Reason.CORRECT

    def stop_idle(self) -> None:
        while worker := self._take_idle():
            worker.stop()

    def _take_idle(self) -> Worker | None:
        while True:
            try:
                worker = self._idle.pop()
            except IndexError:
                return None
            if worker.process.poll() is None:
                return worker
            worker.stop()


POOL = Pool(size=min(4, os.cpu_count() or 1))
atexit.register(POOL.stop_idle)
# A forked child that shared its parent's workers would read its parent's verdicts.
os.register_at_fork(after_in_child=POOL.forget_workers)
