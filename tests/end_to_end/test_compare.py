import json
import signal

import pytest

from mathforge_verl.runs import RunFolder
from tests.end_to_end.harness import ACTOR, MATHFORGE, tiny_overrides, train, watch_safely, without_timings

pytestmark = pytest.mark.ray

STEPS = 12
SHARED = [f"steps={STEPS}", f"{ACTOR}.optim.lr=1e-3", "trainer.logger=[file]", "seed=1"]


def compare(inputs, folder, *arguments, meddle=None):
    command = [MATHFORGE, "compare", *tiny_overrides(inputs), *SHARED, "run_dir=grid", "--at-once", "2", *arguments]
    return watch_safely(command, folder, meddle)


def test_runs_train_side_by_side_stop_continue_and_outlive_a_failure(inputs, tmp_path):
    grid = ["method=grpo,dgpo", "data.train_batch_size=4,999"]
    runs = [RunFolder(tmp_path / "grid" / f"{method}-uniform-train_batch_size_4-seed1") for method in ("grpo", "dgpo")]

    def stop_once_both_train(process, _output):
        if both := all(run.metrics.exists() and run.metrics.read_text().count("\n") > 1 for run in runs):
            process.send_signal(signal.SIGTERM)
        return both

    stopped = compare(inputs, tmp_path, *grid, "steps=9999", "trainer.test_freq=4", meddle=stop_once_both_train)
    assert stopped.code == 143, stopped.output
    assert [run.checkpoints.latest for run in runs] == [run.read_metrics()[-1]["step"] for run in runs]

    steps = max(run.checkpoints.latest for run in runs) + 2
    continued = compare(inputs, tmp_path, *grid, f"steps={steps}", "trainer.test_freq=4")
    assert continued.code == 1
    assert (
        "error: dgpo-uniform-train_batch_size_999-seed1 failed: data.train_batch_size=999 is larger" in continued.output
    )
    assert "2 of 4 runs failed" in continued.output and continued.output.count("Continuing from step") == 2
    report = json.loads((tmp_path / "grid" / "report.json").read_text())
    assert [(arm["name"], arm["step"]) for arm in report["arms"]] == [("grpo", steps), ("dgpo", steps)]
    for arm, run in zip(report["arms"], runs, strict=True):
        rows = run.read_metrics()
        assert [row["step"] for row in rows] == list(range(steps + 1))
        assert arm["validation"]["rollouts"]["x"][-1] == steps * 4 * 8
        assert [row["step"] for row in run.read_samples()][::4] == [
            row["step"] for row in rows if "val/accuracy" in row
        ]
        for row in run.read_samples():
            assert row["correct"] <= ("1" in row["response"])
        (log,) = run.path.glob("verl_examples/*.jsonl")
        assert log.stem == run.path.name

    again = compare(inputs, tmp_path, "method=grpo,dgpo", grid[1], f"steps={steps}")
    assert again.output.count("already finished") == 2


@pytest.mark.slow
def test_a_run_beside_another_is_the_run_that_it_would_be_alone(inputs, tmp_path):
    assert compare(inputs, tmp_path, "method=grpo", "seed=1,2").code == 0
    _, alone = train(inputs, tmp_path, *SHARED, "method=grpo", "split_seed=0", "trainer.test_freq=2")
    beside = RunFolder(tmp_path / "grid" / "grpo-uniform-seed1")
    assert beside.read_questions() == alone.read_questions()
    assert beside.read_samples() == alone.read_samples()
    for ours, its in zip(*(without_timings(run.read_metrics()) for run in (beside, alone)), strict=True):
        assert ours == pytest.approx(its, rel=1e-3, abs=1e-5)
