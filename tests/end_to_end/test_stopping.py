"""Runs that end early. `train` also checks that each leaves no process behind."""

import contextlib
import re
import signal
import time

import psutil
import pytest
import torch

from tests.end_to_end.harness import ACTOR, saved_weights, train
from tests.oracle import flatten

pytestmark = pytest.mark.ray

# Right by chance in the first step, and never after.
FADING_REWARD = """
import itertools
calls = itertools.count()
def compute_score(**_):
    call = next(calls)
    return float(call < 32 and call % 3 == 0)
"""

FAILING_REWARD = """
def compute_score(solution_str, **_):
    return 1 / (len(solution_str) != 2) > 2
"""

STUCK_REWARD = """
import pathlib, time
def compute_score(solution_str, **_):
    if len(solution_str) < 7:
        pathlib.Path("stuck").touch()
        time.sleep(600)
    return 0
"""


def with_reward(folder, source):
    (folder / "reward.py").write_text(source)
    return (
        f"reward.custom_reward_function.path={folder / 'reward.py'}",
        "trainer.val_before_train=false",
        "grading.last_number=false",
    )


def test_twenty_steps_without_signal_change_nothing_and_stop_the_run(inputs, tmp_path):
    schedule = (f"{ACTOR}.optim.lr=1e-2", f"{ACTOR}.optim.lr_scheduler_type=cosine", "trainer.save_freq=2")
    schedule += ("trainer.max_actor_ckpt_to_keep=null",)
    watched, run = train(
        inputs, tmp_path, "steps=30", "trainer.test_freq=-1", *schedule, *with_reward(tmp_path, FADING_REWARD)
    )
    assert watched.code == 1
    assert (
        "error: Stopped after 20 steps in a row with no advantage to learn from: the answers were all wrong"
        in watched.output
    )
    rows = run.read_metrics()
    assert [row["actor/update_skipped"] for row in rows] == [0] + [1] * 20
    # Adam's momentum from the first step would have moved them.
    assert torch.equal(*(flatten(saved_weights(run, step).values()) for step in (2, 20)))
    assert rows[14]["actor/lr"] == pytest.approx(0.5e-2)


def test_a_failing_reward_function_ends_the_run_with_its_error(inputs, tmp_path):
    watched, run = train(inputs, tmp_path, "steps=30", *with_reward(tmp_path, FAILING_REWARD))
    assert watched.code == 1
    assert "ZeroDivisionError: division by zero" in watched.output
    assert "Traceback" not in watched.output
    assert "reward.py" in run.log.read_text()


@pytest.mark.parametrize(
    "actor",
    ["WorkerDict", *(pytest.param(name, marks=pytest.mark.slow) for name in ("TorchServer", "CurriculumActor"))],
)
def test_a_dead_actor_ends_the_run_even_while_it_waits_for_another(inputs, tmp_path, actor):
    killed = []

    def kill(process, _output):
        for child in process.children(recursive=True) if (tmp_path / "stuck").exists() else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                if actor in " ".join(child.cmdline()):
                    child.kill()
                    killed.append(time.monotonic())
        return killed

    watched, _ = train(inputs, tmp_path, "steps=30", *with_reward(tmp_path, STUCK_REWARD), meddle=kill)
    assert watched.code == 1
    assert re.search(f"error: The run's {actor.replace('WorkerDict', 'training rank')} .* died", watched.output)
    assert time.monotonic() - killed[0] < 60


def test_ctrl_c_saves_a_checkpoint_and_says_how_to_go_on(inputs, tmp_path):
    def interrupt(process, output):
        return "step    1" in output and not process.send_signal(signal.SIGINT)

    watched, run = train(inputs, tmp_path, "steps=1000", "trainer.save_freq=500", meddle=interrupt)
    step = run.read_metrics()[-1]["step"]
    assert watched.code == 130
    assert watched.output.endswith(f"Stopped. Run the same command to continue from step {step}.\n")
    assert run.checkpoints.whole_steps() == [step]
