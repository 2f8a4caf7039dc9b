"""Runs a job in a process session of its own: its output goes to a log, it has a deadline, and nothing outlives it."""

import contextlib
import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import IO, Any, NoReturn

import psutil

from mathforge_verl.cluster.secrets import Secrets
from mathforge_verl.errors import MathforgeError

Report = Callable[[Any], None]

# Collections take a second of veRL's import and free nothing. `serve` turns them on again.
_BOOT = "import gc, runpy; gc.disable(); runpy.run_module({!r}, run_name='__main__', alter_sys=True)"
_SECONDS_TO_STOP = 10
_SECONDS_BETWEEN_CHECKS = 0.5


class StalledError(MathforgeError):
    """A job reported nothing for too long."""


@dataclass(frozen=True)
class Heartbeat:
    """Shows that a job moves on. It is not passed to `report`."""

    stage: str


def supervise(
    module: str,
    job: Any,
    report: Report,
    *,
    environment: Mapping[str, str],
    log: Path,
    scratch: Path,
    secrets: Secrets | None = None,
    stop: threading.Event | None = None,
    interrupt: threading.Event | None = None,
    stall_seconds: float | None = None,
) -> None:
    """Runs `module`, which calls `serve`, and passes on what it reports and `stop`. Its failure is raised here.

    Setting `interrupt` does in another thread what Ctrl-C does in the main one.
    """
    secrets = secrets or Secrets()
    ours, theirs = Pipe()
    with theirs:
        child = subprocess.Popen(
            [sys.executable, "-u", "-c", _BOOT.format(module), str(theirs.fileno()), str(scratch)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **environment},
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    copying = threading.Thread(target=_copy_output, args=(child.stdout, log, secrets), daemon=True)
    copying.start()
    with ours:
        try:
            ours.send(job)
            if failure := _follow(ours, report, stop, interrupt, stall_seconds):
                raise type(failure)(secrets.hide(str(failure)))
        except (EOFError, ConnectionError):
            status = child.wait()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            hint = ", as happens when memory runs out" if status == -signal.SIGKILL else ""
            raise MathforgeError(f"The training process died with {cause}{hint}. Full log: {log}") from None
        finally:
            _stop(child)
            copying.join(_SECONDS_TO_STOP)


def _follow(
    child: Connection,
    report: Report,
    stop: threading.Event | None,
    interrupt: threading.Event | None,
    stall_seconds: float | None,
) -> MathforgeError | None:
    stage, heard = "start-up", time.monotonic()
    while True:
        if interrupt is not None and interrupt.is_set():
            raise KeyboardInterrupt
        if stop is not None and stop.is_set():
            child.send("stop")
            stop = None
        if not child.poll(_SECONDS_BETWEEN_CHECKS):
            if stall_seconds and time.monotonic() - heard > stall_seconds:
                return StalledError(f"No progress for {stall_seconds / 60:g} minutes in {stage}.")
            continue
        message, heard = child.recv(), time.monotonic()
        if message is None or isinstance(message, MathforgeError):
            return message
        if isinstance(message, Heartbeat):
            stage = message.stage
        else:
            report(message)


def _copy_output(output: IO[str], log: Path, secrets: Secrets) -> None:
    with output:
        for line in output:
            # A full disk is for the job to report. It must not block on its output meanwhile.
            with contextlib.suppress(OSError), log.open("a", encoding="utf-8") as stream:
                stream.write(secrets.hide(line))


def _stop(child: subprocess.Popen) -> None:
    try:
        child.send_signal(signal.SIGINT)  # Lets loggers flush. A child that has finished ignores it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_SECONDS_TO_STOP)
    finally:
        _kill_session(child.pid)
        child.wait()


def _kill_session(session: int) -> None:
    """Ray gives each worker a process group of its own, but all stay in the session, even once orphaned."""
    while members := [pid for pid in psutil.pids() if pid != os.getpid() and _is_alive_in(session, pid)]:
        for pid in members:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def _is_alive_in(session: int, pid: int) -> bool:
    try:
        return os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


class Supervisor:
    """As the supervised job sees it."""

    def __init__(self, connection: Connection, scratch: Path) -> None:
        self.scratch = scratch
        self.stop = threading.Event()  # set when the job should end at its next good place
        self._connection = connection
        self._sending = threading.Lock()
        os.register_at_fork(after_in_child=connection.close)  # A fork that held it would hide this process's death.
        threading.Thread(target=self._listen, daemon=True).start()

    def report(self, message: Any) -> None:
        """From any thread. A MathforgeError ends the job."""
        with self._sending:
            self._connection.send(message)

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            while self._connection.recv():
                self.stop.set()
        self.end_without_it()

    def end_without_it(self) -> NoReturn:
        """The supervisor was killed, so nobody else will clean up."""
        _kill_session(os.getsid(0))
        shutil.rmtree(self.scratch, ignore_errors=True)
        os._exit(1)


def serve(work: Callable[[Any, Supervisor], None], explain: Callable[[BaseException], str]) -> NoReturn:
    """The supervised side: calls `work(job, supervisor)`, and reports a failure in the words of `explain`."""
    gc.freeze()  # Or a full collection would write to every imported object, and so copy 120 MB into each fork.
    gc.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts background jobs with it ignored.
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    job = connection.recv()
    supervisor = Supervisor(connection, Path(sys.argv[2]))
    failure = None
    try:
        work(job, supervisor)
    except BaseException as error:
        with contextlib.suppress(BrokenPipeError):
            traceback.print_exc()
        failure = MathforgeError(explain(error))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        supervisor.report(failure)
    except ConnectionError:
        supervisor.end_without_it()
    sys.exit(failure is not None)
