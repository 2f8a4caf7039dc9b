import json
import sys
from pathlib import Path

import pytest
import torch

from tests.end_to_end.harness import ACTOR, saved_weights, train, watch
from tests.oracle import flatten
from tests.tiny import tiny_model

pytestmark = pytest.mark.ray

# Without weight decay, only a gradient moves the weights.
LEARN = ["curriculum=adarft", "steps=2", f"{ACTOR}.optim.lr=1e-3", f"{ACTOR}.optim.weight_decay=0"]


def run_and_check_the_actor_moved(inputs, folder, *overrides):
    watched, run = train(inputs, folder, *LEARN, *overrides)
    assert watched.code == 0, watched.output
    saved = saved_weights(run, 2)
    for name, before in tiny_model().named_parameters():
        assert 1e-4 < (saved[name] - before).abs().max() < 1e-2, name
    rows = run.read_metrics()[1:]
    assert all(row["actor/grad_norm"] > 0 and row["actor/entropy"] > 0 and "curriculum/target" in row for row in rows)
    assert all(row["training/rollout_probs_diff_max"] < 1e-5 and abs(row["rollout_corr/kl"]) < 1e-5 for row in rows)
    return run, rows


def test_grpo_with_several_updates_on_two_ranks(inputs, tmp_path):
    run, rows = run_and_check_the_actor_moved(
        inputs,
        tmp_path,
        *("method=grpo", "trainer.n_gpus_per_node=2", "data.train_batch_size=8", f"{ACTOR}.ppo_mini_batch_size=4"),
        *(f"{ACTOR}.ppo_micro_batch_size_per_gpu=4", "actor_rollout_ref.rollout.n=4"),
    )
    assert all(row["actor/trained_share"] < 1 for row in rows)
    assert "reuse_log_probs is off because there are several updates a step" in run.log.read_text()


def test_ppo_with_one_response_and_kl_in_the_reward(inputs, tmp_path):
    overrides = ("method=ppo", "data.train_batch_size=16", "algorithm.use_kl_in_reward=true", "trainer.save_freq=1")
    run, rows = run_and_check_the_actor_moved(inputs, tmp_path, *overrides)
    assert {question["responses"] for question in run.read_questions()} == {1}
    assert not torch.equal(*(flatten(saved_weights(run, step, "critic").values()) for step in (1, 2)))
    assert abs(rows[0]["actor/reward_kl_penalty"]) < 1e-6 < abs(rows[1]["actor/reward_kl_penalty"])


def test_reinforce_pp_with_one_response(inputs, tmp_path):
    run, rows = run_and_check_the_actor_moved(inputs, tmp_path, "method=reinforce_pp", "data.train_batch_size=32")
    assert {question["responses"] for question in run.read_questions()} == {1}
    assert all(row["groups/silent_share"] == row["actor/trained_share"] == 1 for row in rows)


def test_plain_verl_trains_with_dgpo(inputs, tmp_path):
    watched = watch([sys.executable, Path(__file__).with_name("plain_verl.py"), inputs], tmp_path)
    assert watched.code == 0, watched.output[-3000:]
    assert watched.requests == []
    (row,) = (json.loads(line)["data"] for line in (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert row["actor/grad_norm"] > 0
    # DGAE gives one right answer in eight an advantage of 4 before any weight. GRPO's largest is 2.47.
    assert row["critic/advantages/max"] > 3
