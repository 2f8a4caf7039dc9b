"""Runs that end early. `train` also checks that each leaves no process behind."""

import signal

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


def with_reward(folder, source):
    (folder / "reward.py").write_text(source)
    return f"reward.custom_reward_function.path={folder / 'reward.py'}", "trainer.val_before_train=false"


def test_twenty_steps_without_signal_change_nothing_and_stop_the_run(inputs, tmp_path):
    schedule = (f"{ACTOR}.optim.lr=1e-2", f"{ACTOR}.optim.lr_scheduler_type=cosine", "trainer.save_freq=2")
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


def test_ctrl_c(inputs, tmp_path):
    def interrupt(process, output):
        return "step    1" in output and not process.send_signal(signal.SIGINT)

    watched, run = train(inputs, tmp_path, "steps=1000", meddle=interrupt)
    assert (watched.code, watched.output.splitlines()[-1]) == (130, "Stopped.")
    assert run.read_metrics()[1]["step"] == 1
