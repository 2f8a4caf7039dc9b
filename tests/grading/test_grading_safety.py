"""Hostile answers, stuck workers and odd callers. How long they take is measured in benchmarks/grading.py."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from mathforge_verl.cluster.environment import loopback_environment
from mathforge_verl.errors import MathforgeError
from mathforge_verl.grading import Reason, grade, pool
from mathforge_verl.grading.pool import POOL

ENDLESS = r"\boxed{\sum_{k=1}^{10^{9}} \sin(k^k)}"


def right_answer(n: int) -> Reason:
    """Needs a worker, and no two share a cache entry."""
    return grade(rf"\boxed{{\sqrt{{{n * n}}}}}", str(n)).reason


def run_python(code: str, *arguments: str, env: dict[str, str] | None = None) -> str:
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=env).stdout.strip()


@pytest.mark.parametrize(
    "answer",
    [
        "9^{9^{9^{9^{9}}}}",
        "(10^9)!",
        r"\binom{10^{9}}{10^{8}}",
        "1e999999999",
        "{" * 2000 + "2" + "}" * 2000,
        "(" * 400 + "2" + ")" * 400,
        "-" * 900 + "2",
        "7" * 100_000,
        r"\pm" * 300 + "1",
        "a=" * 400 + "2",
        r"\alpha " * 100 + "1=2",
        r"\text_" * 100 + "2",
        r"2\text{" * 120 + "}" * 120,
        "\ud800\x00",
    ],
    ids=lambda answer: ascii(answer[:20]),
)
def test_hostile_answers_are_simply_wrong(answer: str) -> None:
    assert grade(rf"\boxed{{{answer}}}", "1").reason is Reason.WRONG


def test_huge_integers_never_time_out_by_chance() -> None:
    verdicts = [grade(rf"\boxed{{\frac{{1}}{{{n}! + 1}}}}", r"\frac{1}{3000! + 1}") for n in range(3001, 3041)]
    assert {verdict.reason for verdict in verdicts} == {Reason.WRONG}


def test_repeated_boxes() -> None:
    assert grade(r"\boxed{1} " * 10_000, "1").correct
    assert grade("".join(rf"\boxed{{{n}}} " for n in range(10_000)), "9999").reason is Reason.WRONG
    assert grade(r"\boxed{" * 10_000, "1").reason is Reason.NO_ANSWER


def test_text_is_never_run(tmp_path: Path) -> None:
    trace = tmp_path / "ran"
    code = f"open('{trace}','w')"
    for answer in (code, f"1+{code}", rf"\variable{{{code}}}", rf"\max({code},1)", rf"\operatorname{{{code}}}(1)"):
        assert not grade(rf"\boxed{{{answer}}}", "x+1").correct
    assert not trace.exists()


def test_a_worker_cannot_run_text_or_take_much_memory() -> None:
    code = """
import sympy
from mathforge_verl.grading import worker
worker._confine()
for attempt in (lambda: sympy.sympify("1 + 1"), lambda: bytearray(2**31)):
    try:
        attempt()
    except (RuntimeError, MemoryError) as error:
        print(type(error).__name__)
"""
    expected = ["RuntimeError", "MemoryError"] if sys.platform == "linux" else ["RuntimeError"]
    assert run_python(code).split() == expected


def test_right_answers_queued_behind_more_hung_inputs_than_workers_all_score() -> None:
    with ThreadPoolExecutor(64) as threads:
        hung = [threads.submit(grade, ENDLESS, str(n)) for n in range(POOL.size + 1)]
        right = list(threads.map(right_answer, range(1000, 2000)))
    assert [job.result().reason for job in hung] == [Reason.TIMED_OUT] * (POOL.size + 1)
    assert right == [Reason.CORRECT] * 1000


@pytest.mark.ray
def test_same_verdicts_on_the_main_thread_another_thread_and_a_ray_actor() -> None:
    cases = [
        (r"\boxed{0.5}", "1/2", "correct"),
        (r"\boxed{25\%}", r"\frac{\sqrt4}{8}", "correct"),
        (r"\boxed{(x+1)^2}", "x^2+1", "wrong"),
        (ENDLESS, "1", "timed_out"),
        (r"\boxed{(x+1)^2}", "x^2+2x+1", "correct"),
        ("7", "7", "no_answer"),
    ]
    code = f"""
import json, pathlib, sys
from concurrent.futures import ThreadPoolExecutor
import ray
from mathforge_verl.cluster.connect import Needs, start_embedded

def reasons():
    from mathforge_verl.grading import grade, grader
    grader._matches.cache_clear()
    return [grade(response, gold).reason.value for response, gold, _ in {cases!r}]

@ray.remote
class Actor:
    async def run(self):
        return ThreadPoolExecutor().submit(reasons).result()

start_embedded(Needs(nodes=1, gpus_per_node=1, cpus_per_node=1, other_cpus=0), pathlib.Path(sys.argv[1]), {{}})
try:
    in_actor = ray.get(Actor.remote().run.remote())
finally:
    ray.shutdown()
print(json.dumps([reasons(), ThreadPoolExecutor().submit(reasons).result(), in_actor]))
"""
    # Ray's socket paths would be too long under pytest's folder.
    with tempfile.TemporaryDirectory(prefix="mf") as scratch:
        output = run_python(code, scratch, env=os.environ | loopback_environment(Path(scratch)))
    assert json.loads(output.splitlines()[-1]) == [[reason for _, _, reason in cases]] * 3


def test_a_frozen_worker_is_killed_and_the_time_out_is_not_cached(monkeypatch: pytest.MonkeyPatch) -> None:
    assert right_answer(11) is Reason.CORRECT
    frozen = POOL._idle[-1].process
    frozen.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(pool, "DEADLINE_WALL_SECONDS", 0.1)
        assert right_answer(12) is Reason.TIMED_OUT
    assert frozen.returncode == -signal.SIGKILL
    assert right_answer(12) is Reason.CORRECT


def test_a_worker_killed_while_idle_costs_no_verdict() -> None:
    assert right_answer(13) is Reason.CORRECT
    POOL._idle[-1].process.kill()
    POOL._idle[-1].process.wait()
    assert right_answer(14) is Reason.CORRECT


def test_a_worker_that_cannot_start_stops_the_job(monkeypatch: pytest.MonkeyPatch) -> None:
    POOL.stop_idle()
    monkeypatch.setattr(pool, "_BOOT", "raise SystemExit(3)")
    with pytest.raises(MathforgeError, match="did not start"):
        right_answer(15)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_workers_of_its_own() -> None:
    assert right_answer(16) is Reason.CORRECT
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert children.apply(_idle_workers_then_verdict) == (0, Reason.CORRECT)
    assert right_answer(18) is Reason.CORRECT


def _idle_workers_then_verdict() -> tuple[int, Reason]:
    return len(POOL._idle), right_answer(17)


@pytest.mark.parametrize("busy", [False, True])
def test_workers_die_with_their_parent(busy: bool) -> None:
    code = rf"""
import os
from mathforge_verl.grading import grade, pool
grade(r"\boxed{{\sqrt4}}", "2")
worker = pool.POOL._idle[0]
if {busy}:
    worker._connection.send((r"{ENDLESS}", "1"))
print(worker.process.pid, flush=True)
os.kill(os.getpid(), 9)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
    for _ in range(600):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.1)
    pytest.fail("The worker outlived its parent.")


def test_the_caller_stays_light_and_plain_answers_start_no_worker() -> None:
    code = r"""
import sys
from mathforge_verl.grading import grade, pool, reward
assert grade(r"\boxed{(0.5, 25\%), 1,000}", r"1000, (\frac12, 25)").correct
assert not pool.POOL._idle
assert grade(r"\boxed{\sqrt4}", "2").correct
print(sorted({"sympy", "torch", "ray", "verl", "numpy"} & set(sys.modules)))
"""
    assert run_python(code) == "[]"
