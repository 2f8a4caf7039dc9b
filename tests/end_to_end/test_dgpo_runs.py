"""DGPO with AdaRFT through Ray and veRL. Plain SGD keeps the weights a linear function of the gradients."""

import json
import math
import re
from collections import defaultdict

import pytest
import torch
from transformers import AutoModelForCausalLM

from mathforge_verl.cli.main import main
from mathforge_verl.curricula import AdaRFT
from mathforge_verl.data.reader import read_problems
from tests.end_to_end.harness import ACTOR, RESPONSE_LIMIT, assert_exported, saved_weights, train, without_timings
from tests.oracle import dgpo_loss, flatten, relative_error
from tests.tiny import END, VOCABULARY, tiny_model

pytestmark = pytest.mark.ray

STEPS, RATE, BETA = 6, 0.1, 0.1
DGPO = [
    *("method=dgpo", "curriculum=adarft", f"curriculum.beta={BETA}", f"steps={STEPS}", "seed=3"),
    *(f"{ACTOR}.optim.optimizer=SGD", f"{ACTOR}.optim.lr={RATE}", f"{ACTOR}.optim.weight_decay=0"),
    *(f"{ACTOR}.optim.clip_grad=1e9", "trainer.save_freq=3", "trainer.rollout_data_dir=responses"),
    # Neither may change what is drawn: one would read ahead, the other end the run early.
    *("data.dataloader_num_workers=1", "trainer.total_epochs=1", "data.train_max_samples=20"),
]


def run_dgpo(inputs, tmp_path_factory, *overrides):
    watched, run = train(inputs, tmp_path_factory.mktemp("dgpo"), *DGPO, *overrides)
    assert watched.code == 0, watched.output
    return watched, run


@pytest.fixture(scope="module")
def fast(inputs, tmp_path_factory):
    return run_dgpo(inputs, tmp_path_factory)


@pytest.fixture(scope="module")
def plain_on_two_ranks(inputs, tmp_path_factory):
    overrides = ("fast_step=false", "trainer.n_gpus_per_node=2", f"{ACTOR}.ppo_micro_batch_size_per_gpu=4")
    return run_dgpo(inputs, tmp_path_factory, *overrides)


def responses(run, step):
    return [json.loads(line) for line in (run.path.parent / "responses" / f"{step}.jsonl").read_text().splitlines()]


def groups_of(run, step):
    by_prompt = defaultdict(list)
    for row in responses(run, step):
        by_prompt[row["input"]].append(row)
    return [
        (
            [VOCABULARY.index(letter) for letter in prompt],
            [[*map(VOCABULARY.index, row["output"]), END][:RESPONSE_LIMIT] for row in rows],
            [row["score"] for row in rows],
        )
        for prompt, rows in by_prompt.items()
    ]


@pytest.mark.parametrize("name", ["fast", "plain_on_two_ranks"])
def test_the_weights_follow_the_formula(name, request):
    _, run = request.getfixturevalue(name)
    model = tiny_model().double()
    start = flatten(model.parameters())
    for step in range(1, STEPS + 1):
        gradients = torch.autograd.grad(dgpo_loss(model, groups_of(run, step)), model.parameters())
        for parameter, gradient in zip(model.parameters(), gradients, strict=True):
            parameter.data -= RATE * gradient
    saved = saved_weights(run, STEPS)
    moved = flatten(saved[name] for name, _ in model.named_parameters()) - start
    assert relative_error(moved, flatten(model.parameters()) - start) < 1e-5


def test_the_fast_step_logs_what_the_plain_step_logs(fast, plain_on_two_ranks):
    ours, plain = fast[1].read_metrics(), plain_on_two_ranks[1].read_metrics()
    assert fast[1].read_questions() == plain_on_two_ranks[1].read_questions()
    assert any(0 < row["actor/trained_share"] < 1 for row in ours[1:])
    whole_batch = ("train/accuracy", "response_length/mean", "actor/grad_norm", "critic/advantages/max")
    for row, expected in zip(ours[1:], plain[1:], strict=True):
        if row["actor/update_skipped"]:
            continue
        assert row.keys() == expected.keys()
        assert row["training/rollout_probs_diff_max"] < 1e-5
        for key in (*whole_batch, *(["actor/entropy"] if row["actor/trained_share"] == 1 else [])):
            assert row[key] == pytest.approx(expected[key], rel=1e-4)


def test_a_reward_needs_a_finished_response_whose_last_number_is_right(fast):
    rows = [row for step in range(1, STEPS + 1) for row in responses(fast[1], step)]
    ends_in_one = [row for row in rows if re.findall(r"\d+", row["output"])[-1:] == ["1"]]
    assert {len(row["output"]) < RESPONSE_LIMIT for row in ends_in_one} == {True, False}
    for row in rows:
        if row["score"]:
            assert row in ends_in_one
            assert len(row["output"]) < RESPONSE_LIMIT


def test_each_batch_follows_the_accuracy_of_the_step_before(fast):
    _, run = fast
    rows, questions = run.read_metrics()[1:], run.read_questions()
    assert [row["step"] for row in rows] == list(range(1, STEPS + 1))
    problems = read_problems([str(run.train_data)])
    difficulty_of = dict(zip(problems.ids, problems.difficulties, strict=True))
    pool = [difficulty_of[id_] for id_ in {question["id"] for question in questions}]
    target = AdaRFT(pool, seed=0).target
    for row in rows:
        batch = [question for question in questions if question["step"] == row["step"]]
        assert row["curriculum/target"] == pytest.approx(target)
        distances = sorted(abs(difficulty_of[question["id"]] - target) for question in batch)
        assert distances == sorted(abs(difficulty - target) for difficulty in pool)[:4]
        accuracy = sum(question["right"] for question in batch) / 32
        assert row["train/accuracy"] == accuracy == sum(r["score"] for r in responses(run, row["step"])) / 32
        assert row["groups/silent_share"] == sum(question["right"] in (0, 8) for question in batch) / 4
        target = min(100, max(0, target + 50 * math.tanh(2 * (accuracy - BETA))))
    assert len({row["curriculum/target"] for row in rows}) > 2


def test_the_terminal_has_a_line_a_step_and_the_log_has_the_rest(fast):
    watched, run = fast
    lines = watched.output.splitlines()
    steps = [
        line
        for line in lines
        if re.match(r"step +\d+  accuracy +\d+%  silent +\d+%  cut off +\d+%  target +[\d.]+ +[\d.]+ s", line)
    ]
    assert len(steps) == STEPS
    assert len(lines) <= STEPS + 10
    assert "6 training questions are held out" in watched.output
    assert "Started a local Ray instance" in run.log.read_text()
    assert ["val/accuracy" in row for row in run.read_metrics()] == [True, *[False] * (STEPS - 1), True]
    assert "127.0.0.1" in watched.addresses
    assert len(watched.processes) > 8


def test_export_joins_the_ranks_weights_and_overwrites_nothing(plain_on_two_ranks, tmp_path, capsys):
    _, run = plain_on_two_ranks
    export = ["export", str(run.path), str(tmp_path / "model")]
    assert main([*export, "--step", "4"]) == 1
    assert "only at steps 3, 6" in capsys.readouterr().err
    assert main([*export, "--step", "3"]) == 0
    assert capsys.readouterr().out == f"Wrote step 3 to {tmp_path / 'model'} in float32.\n"
    assert main(export) == 1
    trained = tiny_model()
    trained.load_state_dict(saved_weights(run, 3))
    assert_exported(tmp_path / "model", trained)
    assert main(["export", str(run.path), str(tmp_path / "half"), "--dtype", "bfloat16"]) == 0
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "half").dtype == torch.bfloat16


def test_the_same_seed_gives_the_same_run_and_raising_steps_continues_it(fast, inputs, tmp_path):
    unbroken = fast[1]
    for steps in (2, STEPS):
        watched, run = train(inputs, tmp_path, *DGPO, f"steps={steps}", f"final_validation={steps == STEPS}")
        assert watched.code == 0, watched.output
    assert "Continuing from step 2." in watched.output
    assert without_timings(run.read_metrics()) == without_timings(unbroken.read_metrics())
    assert run.read_questions() == unbroken.read_questions()
    assert torch.equal(flatten(saved_weights(run, STEPS).values()), flatten(saved_weights(unbroken, STEPS).values()))
    assert run.checkpoints.whole_steps() == [3, 6]
