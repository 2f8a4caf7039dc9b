"""Whichever side ends, and however, a job's processes end with it."""

import subprocess
import sys
import time

import psutil
import pytest

from mathforge_verl.cluster.supervisor import supervise
from mathforge_verl.errors import MathforgeError

# Like a Ray worker, its helper is orphaned and has a process group of its own.
JOB = """
import os, signal, subprocess, sys, time
from mathforge_verl.cluster.supervisor import serve

def work(ending, scratch, report):
    start = "import os, subprocess as s; print(s.Popen(['sleep', '300'], stdout=s.DEVNULL, preexec_fn=os.setpgrp).pid)"
    report(int(subprocess.check_output([sys.executable, "-c", start])))
    print("chatter")
    if ending == "raise":
        raise ValueError("the cause")
    if ending == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if ending == "hang":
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


def run(folder, ending, report):
    supervise("job", ending, report, environment={}, log=folder / "log", scratch=folder / "scratch")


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
