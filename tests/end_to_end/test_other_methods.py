import json
import math
import sys
from pathlib import Path

import pytest

from tests.end_to_end.harness import ACTOR, EXAMPLES, largest_moves, train, watch

pytestmark = pytest.mark.ray

# Without weight decay, only a gradient moves the weights.
LEARN = ["curriculum=adarft", "steps=2", f"{ACTOR}.optim.lr=1e-3", f"{ACTOR}.optim.weight_decay=0"]


def run_and_check_the_actor_moved(inputs, folder, *overrides):
    watched, run = train(inputs, folder, *LEARN, *overrides)
    assert watched.code == 0, watched.output
    assert all(1e-4 < move < 1e-2 for move in largest_moves(run, 2))
    rows = run.read_metrics()[1:]
    assert all(row["actor/grad_norm"] > 0 and row["actor/entropy"] > 0 for row in rows)
    assert all(row["training/rollout_probs_diff_max"] < 1e-5 and abs(row["rollout_corr/kl"]) < 1e-5 for row in rows)
    return run, rows


def test_grpo_with_several_updates_on_two_ranks(inputs, tmp_path):
    (tmp_path / "reward.py").write_text("def compute_score(solution_str, **_): return solution_str[:1].isdigit()")
    run, rows = run_and_check_the_actor_moved(
        inputs,
        tmp_path,
        *("method=grpo", "trainer.n_gpus_per_node=2", "data.train_batch_size=8", f"{ACTOR}.ppo_mini_batch_size=4"),
        *(f"{ACTOR}.ppo_micro_batch_size_per_gpu=4", "actor_rollout_ref.rollout.n=4"),
        *("reward.custom_reward_function.path=reward.py", "grading.last_number=false"),
    )
    assert all(row["actor/trained_share"] < 1 for row in rows)
    assert "reuse_log_probs is off because there are several updates a step" in run.log.read_text()


# Its own layout, read by its own class, in which every fourth prompt is too long.
DATASET = """
import torch

class Numbers(torch.utils.data.Dataset):
    def __init__(self, data_files, **_):
        self.numbers = [int(line) for line in open(data_files)]

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, row):
        text = format(self.numbers[row], "b").replace("0", "a") + "b" * 30 * (row % 4 == 0)
        return {
            "raw_prompt": [{"role": "user", "content": text}],
            "reward_model": {"ground_truth": "1"},
            "extra_info": {"difficulty": row},
        }
"""
PLUS_OR_MINUS_ONE = "def compute_score(solution_str, **_): return 1 if len(solution_str) % 3 == 0 else -1"


def test_reinforce_pp_with_one_response_a_dataset_class_and_a_reward_of_plus_or_minus_one(inputs, tmp_path):
    (tmp_path / "dataset.py").write_text(DATASET)
    (tmp_path / "reward.py").write_text(PLUS_OR_MINUS_ONE)
    (tmp_path / "numbers.txt").write_text("\n".join(map(str, range(100))))
    run, rows = run_and_check_the_actor_moved(
        inputs,
        tmp_path,
        *("method=reinforce_pp", "data.train_batch_size=32", "data.train_files=numbers.txt"),
        *("data.custom_cls.path=dataset.py", "data.custom_cls.name=Numbers", "data.max_prompt_length=20"),
        *("data.filter_overlong_prompts=true", "reward.custom_reward_function.path=reward.py"),
        *("grading.last_number=false", "grading.accuracy_threshold=1"),
    )
    for question in run.read_questions():
        assert question["responses"] == 1
        assert question["id"] == f"train:{question['difficulty']:.0f}"
        assert question["difficulty"] % 4
        assert question["mean_reward"] == 2 * question["right"] - 1
    assert rows[0]["train/accuracy"] == (rows[0]["critic/score/mean"] + 1) / 2 > 0.5
    assert rows[1]["curriculum/target"] == pytest.approx(50 * math.tanh(2 * (rows[0]["train/accuracy"] - 0.5)))
    assert all(row["groups/silent_share"] == row["actor/trained_share"] == 1 for row in rows)


def test_a_users_estimator_weight_and_curriculum_under_resampling(inputs, tmp_path):
    plugin = EXAMPLES / "plugin"
    run, rows = run_and_check_the_actor_moved(
        inputs,
        tmp_path,
        *(f"plugins=[{plugin / 'my_parts.py'}]", "--config-dir", plugin, "method=my_method"),
        *("curriculum=easiest_first", "algorithm.filter_groups.enable=true", "algorithm.filter_groups.metric=acc"),
        "algorithm.filter_groups.max_num_gen_batches=30",
    )
    questions = run.read_questions()
    difficulties = [question["difficulty"] for question in questions][:54]
    assert difficulties == sorted(difficulties)
    assert rows[1]["curriculum/drawn"] == 4 + rows[0]["groups/discarded"] > 4
    for row in rows:
        drawn = [question for question in questions if question["step"] == row["step"]]
        kept = [question for question in drawn if not question["discarded"]]
        assert kept == [question for question in drawn if not question["silent"]][:4]
        assert [question["weight"] for question in kept] == [1 - question["right"] / 8 for question in kept]
        assert row["critic/advantages/max"] == max(question["weight"] for question in kept)
        assert row["train/accuracy"] == pytest.approx(sum(question["right"] for question in drawn) / len(drawn) / 8)


def test_plain_verl_trains_with_dgpo(inputs, tmp_path):
    sizes = ["data.train_batch_size=48", f"{ACTOR}.ppo_mini_batch_size=48"]  # Its samples have no fixed seeds.
    watched = watch([sys.executable, Path(__file__).with_name("plain_verl.py"), inputs, *sizes], tmp_path)
    assert watched.code == 0, watched.output[-3000:]
    assert watched.requests == []
    (row,) = (json.loads(line)["data"] for line in (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert row["actor/grad_norm"] > 0
    # DGAE gives one right answer in eight an advantage of 4 before any weight. GRPO's largest is 2.47.
    assert row["critic/advantages/max"] > 3
