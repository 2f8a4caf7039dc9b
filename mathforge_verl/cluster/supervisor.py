"""Runs a job in a process session of its own, so that its output goes to a log and nothing outlives it."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NoReturn

import psutil

from mathforge_verl.errors import MathforgeError

Report = Callable[[Any], None]

_SECONDS_TO_STOP = 10


def supervise(
    module: str, job: Any, report: Report, *, environment: Mapping[str, str], log: Path, scratch: Path
) -> None:
    """Runs `module`, which calls `serve`, and passes on what it reports. Its failure is raised here."""
    ours, theirs = Pipe()
    with log.open("ab") as output, theirs:
        child = subprocess.Popen(
            [sys.executable, "-u", "-m", module, str(theirs.fileno()), str(scratch)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, **environment},
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    with ours:
        try:
            ours.send(job)
            while (message := ours.recv()) is not None:
                if isinstance(message, MathforgeError):
                    raise message
                report(message)
        except (EOFError, ConnectionError):
            status = child.wait()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            hint = ", as happens when memory runs out" if status == -signal.SIGKILL else ""
            raise MathforgeError(f"The training process died with {cause}{hint}. Full log: {log}") from None
        finally:
            _stop(child)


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


def serve(work: Callable[[Any, Path, Report], None], explain: Callable[[BaseException], str]) -> NoReturn:
    """The supervised side: calls `work(job, scratch, report)`, and reports a failure in the words of `explain`."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts background jobs with it ignored.
    supervisor, scratch = Connection(int(sys.argv[1])), Path(sys.argv[2])
    os.set_inheritable(supervisor.fileno(), False)
    job = supervisor.recv()
    threading.Thread(target=_end_with, args=(supervisor, scratch), daemon=True).start()
    failure = None
    try:
        work(job, scratch, supervisor.send)
    except BaseException as error:
        traceback.print_exc()
        failure = MathforgeError(explain(error))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        supervisor.send(failure)
    except ConnectionError:
        _end_with(supervisor, scratch)
    sys.exit(failure is not None)


def _end_with(supervisor: Connection, scratch: Path) -> None:
    """The supervisor sends nothing after the job, so its pipe becomes readable only if it is killed."""
    supervisor.poll(None)
    _kill_session(os.getsid(0))
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
