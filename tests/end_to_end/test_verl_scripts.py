"""The example scripts, which were written for veRL on GPUs. test_resume.py runs the one for PPO."""

import json

import pytest
import torch
from omegaconf import OmegaConf
from peft import LoraConfig, get_peft_model

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.export import Exported, export_run
from mathforge_verl.runs import RunFolder
from tests.end_to_end.harness import ACTOR, assert_exported, largest_moves, run_script, saved_weights
from tests.tiny import tiny_model

pytestmark = pytest.mark.ray

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
SAMPLED = ["actor_rollout_ref.rollout.val_kwargs.n=16", "actor_rollout_ref.rollout.val_kwargs.temperature=1"]


def test_grpo_with_its_own_reward(inputs, tmp_path):
    sizes = ["data.train_batch_size=8", f"{ACTOR}.ppo_mini_batch_size=4", f"{ACTOR}.ppo_micro_batch_size_per_gpu=4"]
    sizes += ["trainer.n_gpus_per_node=1", "trainer.total_training_steps=3", "trainer.save_freq=1"]
    secret = "+ray_kwargs.ray_init.runtime_env.env_vars.WANDB_API_KEY=0123456789abcdef"
    watched = run_script(
        "grpo_custom_reward.sh", inputs, tmp_path, *sizes, secret, "trainer.logger=[file,wandb]", **OFFLINE
    )
    assert watched.code == 0, watched.output
    assert "80 questions train and 4 validate" in watched.output
    assert "hardware=cpu replaces these settings for GPUs: rollout.name, " in watched.output

    run = RunFolder(tmp_path / "checkpoints" / "math_rl" / "grpo_format_reward")
    assert run.checkpoints.folder == run.path
    assert run.checkpoints.whole_steps() == [1, 2, 3]
    assert min(largest_moves(run, 3)) > 1e-4
    rows = run.read_metrics()[1:]
    assert all(row["critic/score/mean"] > row["train/accuracy"] and "actor/kl_loss" in row for row in rows)
    logged = (tmp_path / "math_rl" / "grpo_format_reward.jsonl").read_text().splitlines()
    assert json.loads(logged[-1])["data"]["groups/predicted_silent_share"] == rows[-1]["groups/predicted_silent_share"]
    assert not any(b"0123456789abcdef" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert len(list(tmp_path.glob(f"wandb/offline-run-*-{run.checkpoints.run_id}"))) == 1


def test_lora_on_two_ranks_with_a_prompt_format(inputs, tmp_path):
    settings = ["data.train_batch_size=8", "steps=4", "grading.last_number=true", "trainer.rollout_data_dir=responses"]
    watched = run_script("lora.sh", inputs, tmp_path, *settings, "prompt.system=cc", "prompt.stop=[b]", *SAMPLED)
    assert watched.code == 0, watched.output
    run = RunFolder(tmp_path / "checkpoints" / "math_rl" / "lora")
    rows = run.read_metrics()[1:]
    assert len(rows) == 4 > OmegaConf.load(run.config).trainer.total_epochs * 29 // 8

    last = rows[-1]
    assert last["val/accuracy"] == pytest.approx(last["val-core/tiny/acc/mean@16"])
    assert 0 < last["val/pass@1"] < last["val/pass@4"] < last["val/pass@16"]
    assert {"val/majority", "val/mean_tokens", "val/cut_off_share", "val/accuracy_low"} <= last.keys()

    saved = saved_weights(run, 4)
    frozen = {name.removeprefix("base_model.model.").replace(".base_layer", ""): saved[name] for name in saved}
    assert all(torch.equal(frozen[name], before) for name, before in tiny_model().named_parameters())
    assert all(weight.any() for name, weight in saved.items() if "lora_B" in name)
    # The policy has left its base, and the rollout has followed it.
    assert rows[-1]["actor/kl_loss"] > 1e-4
    assert all(row["training/rollout_probs_diff_max"] < 1e-5 for row in rows)

    prompt_format = PromptFormat.load(run.checkpoints.path(4) / "actor" / "huggingface")
    assert prompt_format == PromptFormat.load(run.path)
    responses = [json.loads(line) for line in (tmp_path / "responses" / "1.jsonl").read_text().splitlines()]
    assert all(response["input"].startswith("abccc") and "b" not in response["output"][:-1] for response in responses)
    assert any(response["output"].endswith("b") for response in responses)

    assert export_run(run.path, tmp_path / "export") == Exported(run.checkpoints.run_id, 4, "float32", True)
    trained = get_peft_model(tiny_model(), LoraConfig(r=32, lora_alpha=64, target_modules="all-linear"))
    trained.load_state_dict(saved)
    assert_exported(tmp_path / "export", trained)
    assert PromptFormat.of_model(str(tmp_path / "export"))[0] == prompt_format
