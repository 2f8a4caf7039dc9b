"""What the Hydra groups and short keys come to."""

from importlib import resources

import pytest
from omegaconf import OmegaConf
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.utils.config import validate_config

from mathforge_verl.training.checks import check_settings
from mathforge_verl.training.compose import compose
from mathforge_verl.training.identity import identity
from mathforge_verl.training.launch import without_secrets
from mathforge_verl.training.savings import plan_savings
from mathforge_verl.training.stall import CUT_OFF_LIMIT, LIMIT, Stall
from tests.tiny import save_tiny_model, tiny_config

OWN = ["model_path=org/model", "data.train_files=own.parquet"]
CONFIGS = resources.files("mathforge_verl.hydra_configs")
SHIPPED = sorted(
    f"{group}={file.name.removesuffix('.yaml')}"
    for group in ("method", "curriculum", "hardware", "recipe")
    for file in (CONFIGS / group).iterdir()
    if file.is_file() and (group != "recipe" or file.name == "demo.yaml")  # test_recipes.py has the others.
)
ACTOR, MODEL = "actor_rollout_ref.actor", "actor_rollout_ref.model"


@pytest.mark.parametrize("choice", SHIPPED)
def test_every_shipped_config_passes_our_checks_and_verls(choice, tmp_path):
    model = str(save_tiny_model(tmp_path))  # veRL reads the critic's tokenizer to check its settings.
    config = compose([*OWN, f"model_path={model}", choice])
    check_settings(config)
    validate_config(config, need_reference_policy(config), need_critic(config))
    assert config.actor_rollout_ref.model.path == config.critic.model.path == model


@pytest.mark.parametrize("hardware", ["cpu", "gpu"])
def test_the_demos_settings_stay_in_the_demo(hardware):
    demo = OmegaConf.load(str(CONFIGS / "recipe" / "demo.yaml"))
    config = compose([*OWN, f"hardware={hardware}"])
    for key in (
        *("steps", "grading.last_number", "data.val_files", "data.max_prompt_length", "data.max_response_length"),
        *(f"{ACTOR}.optim.lr", f"{MODEL}.enable_gradient_checkpointing"),
    ):
        assert OmegaConf.select(config, key) != OmegaConf.select(demo, key, throw_on_missing=True)
    assert config.curriculum.name == "uniform"


def test_the_command_line_wins_over_a_recipe():
    config = compose(["recipe=demo", "method=ppo", "curriculum=uniform", "steps=3", "seed=7"])
    assert (config.algorithm.adv_estimator, config.actor_rollout_ref.rollout.n) == ("gae", 1)
    assert (config.curriculum.name, config.trainer.total_training_steps, config.data.seed) == ("uniform", 3, 7)


@pytest.mark.parametrize(
    ("overrides", "parts"),
    [
        ([], ("dgae", "dqw", True)),
        (["algorithm.adv_estimator=dgpo"], ("dgae", "dqw", True)),
        (["algorithm.adv_estimator=grpo"], ("grpo", "equal", False)),
        (["algorithm.adv_estimator=dgae"], ("dgae", "equal", False)),
        (["method=grpo", "method.valid_mean=true"], ("grpo", "equal", True)),
        (["method=grpo", "method.question_weight.name=dqw"], ("grpo", "dqw", False)),
    ],
)
def test_the_three_parts_of_dgpo_are_chosen_separately(overrides, parts):
    config = compose(overrides)
    assert (config.algorithm.adv_estimator, config.method.question_weight.name, config.method.valid_mean) == parts


def test_verls_own_keys_stand_in_for_the_short_ones():
    config = compose([f"{MODEL}.path=org/other", "trainer.total_training_steps=5"])
    assert (config.model_path, config.critic.model.path, config.steps) == ("org/other", "org/other", 5)


def test_a_recipe_of_ones_own(tmp_path):
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe" / "mine.yaml").write_text("# @package _global_\nsteps: 77\n")
    assert compose(["recipe=mine"], [str(tmp_path)]).steps == 77


@pytest.mark.parametrize(
    "override",
    [
        "+ray_kwargs.ray_init.runtime_env.env_vars.WANDB_API_KEY=hunter2",
        "+reward.custom_reward_function.reward_kwargs.api_key=hunter2",
        "+reward.custom_reward_function.reward_kwargs.judge=${oc.env:JUDGE_TOKEN}",
        "+data.api_keys=[hunter2]",
        "+data.api_key_2=hunter2",
        "+data.hfToken=hf_hunter2",
        "+data.url='https://localhost/v1?api_key=sk-hunter2'",
        "+trainer.wandb_proxy='http://me:hunter2@localhost:3128'",
    ],
)
def test_a_secret_is_used_but_not_saved(override, monkeypatch):
    if "JUDGE_TOKEN" in override:
        monkeypatch.setenv("JUDGE_TOKEN", "hunter2")
    config = compose(["reward.custom_reward_function.path=reward.py", override])
    assert "hunter2" in str(config)
    assert "hunter2" not in str(without_secrets(config)) + str(identity(config))


def test_ordinary_settings_are_not_taken_for_secrets(monkeypatch):
    monkeypatch.setenv("JUPYTER_TOKEN", "answer")
    config = compose(["+data.eos_token=im_end", "+data.end_token=answer", "prompt.system=Give_the_answer"])
    assert without_secrets(config) == config


@pytest.mark.parametrize(
    ("overrides", "model", "off"),
    [
        ([], {}, ""),
        (["hardware=gpu"], {"attn_implementation": "flash_attention_2"}, "share_prefixes"),
        (["method=ppo"], {}, ""),
        ([f"{ACTOR}.use_kl_loss=true"], {}, "skip_zero_rows"),
        ([f"{ACTOR}.entropy_coeff=0.001"], {}, "skip_zero_rows"),
        ([f"{ACTOR}.policy_loss.loss_mode=kl_cov"], {}, "skip_zero_rows"),
        ([f"{ACTOR}.loss_agg_mode=seq-mean-token-sum-norm"], {}, "skip_zero_rows"),
        ([f"{ACTOR}.ppo_epochs=2"], {}, "reuse_log_probs"),
        ([f"{ACTOR}.ppo_mini_batch_size=2", f"{ACTOR}.shuffle=true"], {}, "reuse_log_probs skip_zero_rows"),
        (["method=grpo", "algorithm.use_kl_in_reward=true"], {}, "reuse_log_probs"),
        (["algorithm.rollout_correction.rollout_is=token"], {}, "reuse_log_probs"),
        ([], {"attention_dropout": 0.1}, "reuse_log_probs share_prefixes"),
        ([], {"model_type": "bloom"}, "share_prefixes"),
        (["hardware=gpu", f"{MODEL}.use_fused_kernels=true"], {}, "share_prefixes trim_output_layer"),
        (["hardware=gpu", f"{ACTOR}.ulysses_sequence_parallel_size=2"], {}, "share_prefixes trim_output_layer"),
    ],
)
def test_a_saving_is_off_exactly_where_it_would_change_the_result(overrides, model, off):
    model_config = tiny_config(**({"attn_implementation": "sdpa"} | model))
    savings = plan_savings(compose(["hardware=cpu", *overrides]), model_config, longest=64)
    assert sorted(savings.why_off) == off.split()
    for saving in ("skip_zero_rows", "reuse_log_probs", "share_prefixes", "trim_output_layer"):
        assert getattr(savings, saving) == (saving not in off)


@pytest.mark.parametrize(
    ("accuracy", "words"),
    [(0, "were all wrong. Use"), (1, "were all right. Use"), (0.25, "all wrong or all right (25%")],
)
def test_a_stall_is_twenty_skipped_steps_in_a_row(accuracy, words):
    stall = Stall(max_cut_off_share=0.95)
    for skipped in [True] * (LIMIT - 1) + [False] + [True] * LIMIT:
        assert not stall.reason_to_stop()
        stall.record(skipped, accuracy if skipped else 0.5, cut_off_share=0)
    assert words in stall.reason_to_stop()


@pytest.mark.parametrize(("most", "stops"), [(0.95, True), (1, False)])
def test_nearly_all_responses_cut_off_for_five_steps_stop_the_run(most, stops):
    stall = Stall(most)
    for share in [1] * (CUT_OFF_LIMIT - 1) + [0.9] + [1] * CUT_OFF_LIMIT:
        assert not stall.reason_to_stop()
        stall.record(False, 0.5, share)
    assert ("Raise data.max_response_length" in str(stall.reason_to_stop())) == stops
