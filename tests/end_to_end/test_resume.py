"""The PPO example, stopped in every way and continued by the same command, beside a run that nothing disturbed.

It has the most state: an actor and a critic with Adam, dropout, an adaptive KL coefficient, and three steps an epoch.
"""

import json
import shutil
import signal

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mathforge_verl.runs import RunFolder
from tests.end_to_end.harness import ACTOR, largest_moves, run_script, saved_weights, without_timings
from tests.oracle import flatten

pytestmark = pytest.mark.ray

STEPS = 12
SETTINGS = [
    *("data.train_batch_size=16", f"{ACTOR}.ppo_mini_batch_size=8", f"steps={STEPS}", "grading.last_number=true"),
    *(
        "trainer.save_freq=1",
        "trainer.test_freq=4",
        "trainer.logger=[file,tensorboard]",
        "algorithm.kl_ctrl.horizon=20",
    ),
    *(f"{ACTOR}.optim.lr_warmup_steps=6", "+actor_rollout_ref.model.override_config.attention_dropout=0.1"),
    "trainer.checkpoint_callback_class=fault.Pause",
]

# veRL calls it once every file of a checkpoint is written, and before the checkpoint is committed.
FAULT = """
import os, pathlib, time
from verl.trainer.ppo.checkpoint_callback import CheckpointCallback

class Pause(CheckpointCallback):
    def on_save(self, trainer, global_step, checkpoint_dir, **_):
        if global_step == int(os.environ["PAUSE_AT"]):
            os.truncate(next(pathlib.Path(checkpoint_dir, "actor").glob("model_*")), 100)
            pathlib.Path("paused").touch()
            time.sleep(600)
        while global_step == 8 and pathlib.Path("signal_due").exists():  # Or the run could end before it comes.
            time.sleep(0.1)
"""


def attempt(inputs, folder, pause_at=0, signal_when=None):
    """`signal_when` is a signal, and the output that it waits for."""
    (folder / "fault.py").write_text(FAULT)
    (folder / "paused").unlink(missing_ok=True)
    if signal_when:
        (folder / "signal_due").touch()

    def meddle(process, output):
        number, text = signal_when or (signal.SIGKILL, None)
        if (text in output) if text else (folder / "paused").exists():
            process.children()[0].send_signal(number)  # Under the script's shell.
            (folder / "signal_due").unlink(missing_ok=True)
            return True
        return False

    variables = {"PAUSE_AT": str(pause_at), "PYTHONPATH": str(folder)}
    watched = run_script("ppo_critic.sh", inputs, folder, *SETTINGS, meddle=meddle, **variables)
    return watched, RunFolder(folder / "checkpoints" / "ppo_gsm8k")


@pytest.fixture(scope="module")
def unbroken(inputs, tmp_path_factory):
    watched, run = attempt(inputs, tmp_path_factory.mktemp("unbroken"))
    assert watched.code == 0, watched.output
    return run


def test_ppo_with_one_response_updates_the_actor_and_the_critic(unbroken):
    assert {question["responses"] for question in unbroken.read_questions()} == {1}
    assert min(largest_moves(unbroken, STEPS)) > 1e-4
    assert unbroken.checkpoints.whole_steps() == [STEPS - 1, STEPS]
    assert not torch.equal(*(flatten(saved_weights(unbroken, step, "critic").values()) for step in (STEPS - 1, STEPS)))
    rows = unbroken.read_metrics()[1:]
    assert abs(rows[0]["actor/reward_kl_penalty"]) < 1e-6 < abs(rows[-1]["actor/reward_kl_penalty"])
    assert rows[0]["actor/reward_kl_penalty_coeff"] != rows[-1]["actor/reward_kl_penalty_coeff"]


def test_a_run_stopped_three_times_ends_as_the_unbroken_one(unbroken, inputs, tmp_path):
    # Killed while it saves step 3 and then step 4: it continues in mid-epoch, then at an epoch's end.
    for step in (3, 4):
        watched, run = attempt(inputs, tmp_path, pause_at=step)
        assert watched.code == 128 + signal.SIGKILL, watched.output
        assert run.checkpoints.latest == step - 1
    watched, run = attempt(inputs, tmp_path, signal_when=(signal.SIGTERM, "step    4"))
    assert watched.code == 128 + signal.SIGTERM
    assert "Continuing from step 3." in watched.output
    assert watched.output.endswith(f"Run the same command to continue from step {run.read_metrics()[-1]['step']}.\n")
    shutil.rmtree(run.checkpoints.path(run.checkpoints.latest))  # As if killed between a row and its checkpoint.
    watched, run = attempt(inputs, tmp_path)
    assert watched.code == 0, watched.output

    assert run.read_questions() == unbroken.read_questions()
    assert without_timings(run.read_metrics()) == without_timings(unbroken.read_metrics())
    for role in ("actor", "critic"):
        assert torch.equal(*(flatten(saved_weights(each, STEPS, role).values()) for each in (run, unbroken)))
    assert sorted(path.name for path in run.path.glob("global_step_*")) == ["global_step_11", "global_step_12"]

    accuracies = [(row["step"], row["train/accuracy"]) for row in run.read_metrics()[1:]]
    board = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert [(event.step, event.value) for event in board.Scalars("train/accuracy")] == accuracies
    logged = [json.loads(line) for line in (run.path / "verl_examples" / "gsm8k.jsonl").read_text().splitlines()]
    assert [(row["step"], row["data"]["train/accuracy"]) for row in logged[1:]] == accuracies
