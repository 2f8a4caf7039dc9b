import shutil

import pytest

from mathforge_verl.errors import MathforgeError
from mathforge_verl.reports.analysis import Options, analyse
from tests.reports.folders import RESPONSES, SECONDS, TOKENS, write_arm, write_evaluation, write_run
from tests.tiny import problem


def arms_of(folder, baseline="grpo", **options):
    return {arm.name: arm for arm in analyse([folder], Options(baseline, **options)).arms}


def test_differences_are_paired_by_seed(tmp_path):
    write_arm(tmp_path, "grpo", [0.2, 0.4, 0.6, 0.9])
    write_arm(tmp_path, "dgpo", [0.29, 0.5, 0.71])
    write_arm(tmp_path, "rloo", [0.11, 0.3, 0.49])
    write_arm(tmp_path, "gpg", [0.6, 0.2, 0.5])
    write_arm(tmp_path, "gspo", [0.99])
    arms = arms_of(tmp_path)
    assert {name: arm.final.verdict for name, arm in arms.items()} == {
        "grpo": "baseline",
        "dgpo": "higher",
        "rloo": "lower",
        "gpg": "no clear difference",
        "gspo": "no claim from one seed",
    }
    difference = arms["dgpo"].final.difference
    # Student's 1 − 0.025 / 4 quantile with two degrees of freedom is 8.860.
    assert (difference.value, difference.high) == pytest.approx((0.1, 0.1 + 8.860 * 0.01 / 3**0.5), abs=1e-5)
    assert (arms["grpo"].final.accuracy.unit, arms["grpo"].final.accuracy.count) == ("seeds", 4)
    lone = arms["gspo"].final
    assert (lone.accuracy.unit, lone.accuracy.count, lone.difference.low) == ("questions", 100, None)


def test_other_questions_or_seeds_are_not_compared(tmp_path):
    write_arm(tmp_path, "grpo", [0.2, 0.3])
    write_arm(tmp_path, "dgpo", [0.8, 0.9], questions=99)
    write_run(tmp_path / "other", [0.1, 0.9], "rloo", seed=7)
    arms = arms_of(tmp_path)
    assert arms["dgpo"].final.verdict == "not compared: other validation questions"
    assert arms["dgpo"].reaching is arms["dgpo"].extra_steps is None
    assert arms["rloo"].final.verdict == "not compared: no seed in common"


def test_an_unfinished_run_is_never_set_against_a_finished_one(tmp_path):
    for seed in (0, 1):
        write_run(tmp_path / f"a{seed}", [0.1, 0.2, 0.8], "grpo", seed)
        write_run(tmp_path / f"b{seed}", [0.1, 0.7], "dgpo", seed, steps=20)
        write_run(tmp_path / f"c{seed}", [0.1, 0.3, 0.8][: 3 - seed], "rloo", seed, steps=20)
    write_run(tmp_path / "d", [0.1], "gpg", steps=20)
    write_run(tmp_path / "e", [0.1, 0.5, None], "gspo")
    with (tmp_path / "b0" / "metrics.jsonl").open("a") as log:
        log.write('{"step": 11, "val/acc')
    arms = arms_of(tmp_path)
    assert (arms["dgpo"].final.difference.value, arms["dgpo"].step) == (pytest.approx(0.5), 10)
    assert arms["dgpo"].final.verdict == "higher at step 10, so far"
    assert (arms["rloo"].final.accuracy.value, arms["rloo"].counted_runs) == (0.8, 1)
    assert arms["rloo"].final.verdict == "no claim: 1 unfinished left out"
    assert (arms["gpg"].final.accuracy, arms["gpg"].final.verdict) == (None, "not validated yet")
    assert (arms["gspo"].final.accuracy, arms["gspo"].final.verdict) == (None, "no final validation")
    assert f"{tmp_path / 'c1'} is unfinished at step 10, and is left out" in " ".join(analyse([tmp_path]).notes)


SCORED = {"scored_by": "rollouts model", "rollouts": 100, "scoring_tokens": 1000.0, "scoring_seconds": 5.0}


def pool(**fields):
    return [problem(text, id=text, difficulty=50.0, **fields) for text in "abc"]


def test_costs_count_scoring_and_discarded_rollouts(tmp_path):
    write_run(tmp_path / "a", [0.1, 0.2, 0.3, 0.4], pool=pool(**SCORED))
    write_run(tmp_path / "b", [0.1, 0.4, 0.3, 0.5], curriculum="adarft", pool=pool(**SCORED))
    write_run(tmp_path / "c", [0.1, 0.1, 0.5, 0.5], "dapo", metrics={"train/responses": 3 * RESPONSES})
    write_run(tmp_path / "d", [0.1, 0.1, 0.2, 0.39], curriculum="online")
    plain, adarft, dapo, online = (arm.reaching for arm in analyse([tmp_path]).arms)
    assert plain.costs == {"steps": 30, "rollouts": 30 * RESPONSES, "tokens": 30 * TOKENS, "seconds": 30 * SECONDS}
    assert list(adarft.costs.values()) == [10, 10 * RESPONSES + 300, 10 * TOKENS + 3000, 10 * SECONDS + 15]
    assert dapo.costs["rollouts"] == 20 * 3 * RESPONSES
    assert (online.is_reached, online.costs["steps"], online.runs_reaching, online.lacks_scoring) == (
        False,
        None,
        0,
        [],
    )


@pytest.mark.parametrize(
    ("fields", "unknown", "given"),
    [
        ({}, ["rollouts", "tokens", "seconds"], [7, 8, 9]),
        ({"scored_by": "run other", "rollouts": 8}, ["rollouts", "tokens", "seconds"], [7, 8, 9]),
        ({"scored_by": "rollouts model", "rollouts": 100}, ["tokens", "seconds"], [300, 8, 9]),
        ({"scored_by": "judge model", "scoring_tokens": 1.0, "scoring_seconds": 2.0}, [], [0, 3, 6]),
    ],
)
def test_scoring_that_was_not_recorded_is_not_taken_as_free(tmp_path, fields, unknown, given):
    write_run(tmp_path / "a", [0.1, 0.4], curriculum="online", pool=pool(**fields))
    report = analyse([tmp_path])
    assert report.arms[0].reaching.lacks_scoring == unknown
    assert any("lower bounds" in note for note in report.notes) == bool(unknown)
    (arm,) = analyse([tmp_path], Options(scoring_cost=[7, 8, 9])).arms
    assert list(arm.runs[0].scoring.values()) == given


def test_adarfts_extra_steps(tmp_path):
    write_run(tmp_path / "a", [0.0, 0.1, 0.2, 0.3, 0.4, 0.5])  # Smoothed: 0, .07, .161, .258, .357, .457
    write_run(tmp_path / "b", [0.0, 0.2, 0.4, 0.6, 0.6, 0.6], "dgpo")  # 0, .14, .322, .517
    extra = [arms_of(tmp_path, at_step=step)["dgpo"].extra_steps for step in (10, 25, None)]
    assert [(each.at_step, each.steps, each.is_reached) for each in extra] == [
        (10, 10, True),
        (20, 20, True),
        (30, 20, False),
    ]


def test_an_arm_is_no_steps_ahead_of_itself(tmp_path):
    sagging = [0.1, 0.8, 0.7, 0.6, 0.5, 0.4]
    write_run(tmp_path / "a", sagging)
    write_run(tmp_path / "b", [value for accuracy in sagging for value in (accuracy, 0.9)][:-1], "dgpo", every=5)
    assert arms_of(tmp_path)["dgpo"].extra_steps.steps == 0


def test_repeats_are_known_by_their_contents(tmp_path):
    write_run(tmp_path / "a", [0, 0], model_path="./m", temperature=1, micro_batch_size=4)
    write_run(tmp_path / "b", [0, 0], seed=1, model_path="m", temperature=1.0, micro_batch_size=2)
    write_run(tmp_path / "c", [0, 0], seed=2, model_path="m", temperature=1, micro_batch_size=2, pool=pool())
    report = analyse([tmp_path])
    assert [len(arm.runs) for arm in report.arms] == [2, 1]
    assert "differ in micro_batch_size, which may change their seconds" in report.notes[0]
    write_run(tmp_path / "d", [0, 0], model_path="m", temperature=1, micro_batch_size=2)
    assert [len(arm.runs) for arm in analyse([tmp_path]).arms] == [1, 2, 1]


def test_what_makes_runs_unlike_is_noted(tmp_path):
    write_run(tmp_path / "a", [0.1, 0.2], grading={"last_number": True}, metrics={"perf/runs_at_once": 2})
    run = write_run(tmp_path / "b", [0.1, 0.1, 0.2], grading={"last_number": False})
    later = [{"step": 10, "val/accuracy": 0.1}, *run.read_metrics()[11:]]
    run.metrics.unlink()
    run.add_metrics(*later)
    report = analyse([tmp_path])
    assert report.arms[1].reaching.costs["rollouts"] == 10 * RESPONSES
    for note, words in zip(
        report.notes, ("grading.last_number", "1 of 2 runs trained beside", "before step 10"), strict=True
    ):
        assert words in note


@pytest.mark.parametrize("ending", ["", "\r\n\r\n"])
def test_a_log_that_an_editor_saved_keeps_its_last_row(tmp_path, ending):
    log = write_run(tmp_path / "a", [0.1, 0.2]).metrics
    log.write_text(log.read_text().rstrip() + ending)
    assert analyse([tmp_path]).arms[0].final.accuracy.value == 0.2


def test_curves_and_shares(tmp_path):
    write_arm(tmp_path, "grpo", [0.2, 0.3, 0.7], every=120)
    (arm,) = analyse([tmp_path]).arms
    curve = arm.validation["tokens"]
    assert (curve.x, curve.lowest, curve.highest) == ([0, 120 * TOKENS], [0.1, 0.2], [0.1, 0.7])
    assert curve.mean == pytest.approx([0.1, 0.4])
    lengths = arm.training["train/response_length"]
    assert (lengths.x[:2], set(lengths.mean)) == ([3, 8], {TOKENS / RESPONSES})
    assert arm.gradient_mass == {"easiest": 0, "easy": 0.25, "medium": 0, "hard": 0.75, "hardest": 0}
    assert {stage: time for stage, time in arm.seconds_by_stage.items() if time} == {
        "generation and grading": 1,
        "the rest": 1,
    }


def test_arms_are_named_by_what_tells_them_apart(tmp_path):
    write_run(tmp_path / "a", [0, 0], fast_step=False, optim={"lr": 1})
    write_run(tmp_path / "b", [0, 0], fast_step=True, optim={"lr": 1})
    write_run(tmp_path / "c", [0, 0], "dgpo", fast_step=True, optim={"lr": 2}, curriculum="online")
    report = analyse([tmp_path, tmp_path / "a"])
    names = ["grpo, uniform, fast_step=false", "grpo, uniform, fast_step=true", "dgpo, online"]
    assert [arm.name for arm in report.arms] == names
    assert list(report.settings) == ["method.name", "curriculum.name", "fast_step", "optim.lr"]
    assert report.settings["optim.lr"] == ["1", "1", "2"]
    assert analyse([tmp_path], Options("grpo")).arms[0].name == names[0]
    for wanted in (names[1], "b", str(tmp_path / "b"), "grpo,fast_step=true"):
        assert analyse([tmp_path], Options(wanted)).arms[0].name == names[1]
    with pytest.raises(MathforgeError, match="names none of"):
        analyse([tmp_path], Options("grop"))


def test_a_copy_of_a_run_is_no_second_seed(tmp_path):
    shutil.copytree(write_run(tmp_path / "a", [0.1, 0.2]).path, tmp_path / "b")
    with pytest.raises(MathforgeError, match="same settings and seed"):
        analyse([tmp_path])


def test_benchmarks_are_paired_only_under_the_same_conditions(tmp_path):
    grpo, dgpo = write_arm(tmp_path, "grpo", [0.2] * 3), write_arm(tmp_path, "dgpo", [0.2] * 3)
    for runs, right in ((grpo, 10), (dgpo, 30)):
        for run in runs:
            write_evaluation(run, {"big": [number < right for number in range(100)], "small": [1, 0, 0, 0]})
    write_evaluation(grpo[0], {"big": [0] * 100}, step=5)
    write_evaluation(dgpo[0], {"big": [1] * 50 + [0] * 50}, step=5)
    write_evaluation(dgpo[1], {"small": [1] * 4}, temperature=1.0)
    write_evaluation(dgpo[2], {"stale": [1]}, temperature=0.1, run_id="an earlier run")
    found = {name: its["dgpo"] for name, its in analyse([tmp_path], Options("grpo")).benchmarks.items()}
    assert {name: (result.accuracy.value, result.verdict) for name, result in found.items()} == {
        "big": (pytest.approx(0.3), "higher"),
        "small, temperature=0.6": (0.25, "no clear difference"),
        "average of 2": (pytest.approx(0.275), "no clear difference"),
        "big at step 5": (0.5, "no claim from one seed"),
        "small, temperature=1.0": (1, "not compared: no seed in common"),
    }
    lone = found["big at step 5"].difference
    assert (lone.value, lone.unit, lone.count) == (0.5, "questions", 100) and 0.3 < lone.low < 0.4
