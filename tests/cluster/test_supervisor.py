"""Whichever side ends, and however, a job's processes end with it."""

import subprocess
import sys
import threading
import time

import psutil
import pytest

from mathforge_verl.cluster.supervisor import supervise
from mathforge_verl.errors import MathforgeError

# Like a Ray worker, its helper is orphaned and has a process group of its own.
JOB = """
import gc, os, signal, subprocess, sys, time
from mathforge_verl.cluster.supervisor import Heartbeat, serve

def work(ending, supervisor):
    start = "import os, subprocess as s; print(s.Popen(['sleep', '300'], stdout=s.DEVNULL, preexec_fn=os.setpgrp).pid)"
    supervisor.report(int(subprocess.check_output([sys.executable, "-c", start])))
    print("chatter")
    if ending == "raise":
        raise ValueError("the cause")
    if ending == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if ending == "leak":
        print("key", os.environ["WANDB_API_KEY"])
        raise ValueError(os.environ["WANDB_API_KEY"])
    if ending == "collect":
        supervisor.report((gc.isenabled(), any(item is vars(os) for item in gc.get_objects())))
    if ending == "wait":
        supervisor.report(supervisor.stop.wait(60))
    if ending == "hang":
        supervisor.report(Heartbeat("a long stage"))
        time.sleep(300)

serve(work, repr)
"""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return tmp_path


def run(folder, ending, report, **options):
    supervise("job", ending, report, environment={}, log=folder / "log", scratch=folder / "scratch", **options)


def test_the_end(folder, capfd):
    helpers = []
    run(folder, "return", helpers.append)
    assert is_gone(*helpers)
    assert ((folder / "log").read_text(), capfd.readouterr().out) == ("chatter\n", "")


@pytest.mark.parametrize(("ending", "message"), [("raise", "ValueError..the cause"), ("die", "died with SIGKILL")])
def test_a_failure(folder, ending, message):
    helpers = []
    with pytest.raises(MathforgeError, match=message):
        run(folder, ending, helpers.append)
    assert is_gone(*helpers)


def test_a_job_that_makes_no_progress_is_ended(folder):
    helpers = []
    with pytest.raises(MathforgeError, match=r"No progress for 0.1 minutes in a long stage"):
        run(folder, "hang", helpers.append, stall_seconds=6)
    assert is_gone(*helpers)


def test_a_job_collects_its_garbage_but_leaves_alone_the_imports_that_forks_share(folder):
    reports = []
    run(folder, "collect", reports.append)
    assert reports[1] == (True, False)


def test_a_request_to_stop_reaches_the_job(folder):
    stop, reports = threading.Event(), []
    run(folder, "wait", lambda message: (reports.append(message), stop.set()), stop=stop)
    assert reports[1] is True


def test_a_key_reaches_neither_the_log_nor_the_message(folder, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0123456789abcdef")
    with pytest.raises(MathforgeError, match=r"ValueError\(..hidden..\)"):
        run(folder, "leak", print)
    assert "key (hidden)" in (folder / "log").read_text()
    assert "0123456789abcdef" not in (folder / "log").read_text()


def test_a_killed_supervisor(folder):
    code = (
        "from pathlib import Path; from mathforge_verl.cluster.supervisor import supervise; "
        "supervise('job', 'hang', print, environment={}, log=Path('log'), scratch=Path('scratch'))"
    )
    with subprocess.Popen([sys.executable, "-uc", code], cwd=folder, stdout=subprocess.PIPE) as supervisor:
        pids = [int(supervisor.stdout.readline()), psutil.Process(supervisor.pid).children()[0].pid]
        supervisor.kill()
    deadline = time.monotonic() + 30
    while not all(map(is_gone, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not (folder / "scratch").exists()
