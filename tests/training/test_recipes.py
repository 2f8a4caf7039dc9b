"""Every recipe passes veRL's own validation, and holds its paper's settings."""

from functools import cache
from importlib import resources
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from verl.utils.config import omega_conf_to_dataclass

from mathforge_verl.data.sources import find_sources
from mathforge_verl.runs.settings import flatten
from mathforge_verl.training.checks import check_settings
from mathforge_verl.training.compose import compose
from mathforge_verl.training.keys import ACTOR, MODEL, ROLLOUT
from mathforge_verl.training.parts import has_critic
from mathforge_verl.training.questions import read_questions
from mathforge_verl.training.runtime.preflight import check_lengths, load_model_config
from tests.tiny import save_tiny_model

CONFIGS = Path(str(resources.files("mathforge_verl.hydra_configs")))
RECIPES = sorted(file.stem for file in (CONFIGS / "recipe").glob("*.yaml") if file.stem != "demo")

MODELS = {
    "qwen_math_7b": "Qwen/Qwen2.5-Math-7B",
    "qwen_math_1_5b": "Qwen/Qwen2.5-Math-1.5B",
    "qwen_3b": "Qwen/Qwen2.5-3B",
    "deepseek_math_7b": "deepseek-ai/deepseek-math-7b-base",
}
LR, BATCH, EPOCHS = f"{ACTOR}.optim.lr", "data.train_batch_size", "trainer.total_epochs"
BOTH_PAPERS = {
    **{f"{ACTOR}.clip_ratio_{side}": 0.2 for side in ("low", "high")},
    f"{ACTOR}.clip_ratio_c": 1e9,
    f"{ACTOR}.ppo_epochs": 1,
    f"{ACTOR}.optim.lr_scheduler_type": "constant",
    f"{ACTOR}.optim.lr_warmup_steps_ratio": 0,
    f"{ROLLOUT}.name": "vllm",
    f"{ROLLOUT}.temperature": 1,
    f"{ROLLOUT}.top_p": 1,
    f"{ACTOR}.use_kl_loss": False,
    f"{ACTOR}.entropy_coeff": 0,
    "algorithm.use_kl_in_reward": False,
}
ON_MATH = BOTH_PAPERS | {
    **{BATCH: 32, LR: 5e-7, "steps": 230, "data.max_prompt_length": 512, "data.max_response_length": 1024},
    **{f"{ROLLOUT}.n": 8, f"{ACTOR}.optim.weight_decay": 0, "curriculum.name": "uniform"},
    "data.train_files": "DigitalLearningGmbH/MATH-lighteval:default:train",
    "prompt.system": r"Please reason step by step, and put your final answer within \boxed{}.",
}
DGPO = {"algorithm.adv_estimator": "dgae", "method.question_weight.temperature": 2, "method.valid_mean": True}
GRPO = {"algorithm.adv_estimator": "grpo", "method.question_weight.name": "equal", "method.valid_mean": False}
MQR = {
    BATCH: 128,
    LR: 1e-6,
    "steps": None,
    EPOCHS: 1,
    "data.train_files": "YanqiDai/MathForge_MATH-augmented:default:train",
}
ADARFT = BOTH_PAPERS | {
    BATCH: 1024,
    LR: 1e-6,
    "steps": 100,
    "data.max_prompt_length": 1024,
    "curriculum.name": "adarft",
}
KL_LOSS = {f"{ACTOR}.use_kl_loss": True, f"{ACTOR}.kl_loss_coef": 0.001}
ADARFT_METHODS = {
    "ppo": {
        **{"algorithm.adv_estimator": "gae", "algorithm.use_kl_in_reward": True, "algorithm.kl_ctrl.kl_coef": 0.001},
        **{
            f"{ROLLOUT}.n": 1,
            f"{ACTOR}.entropy_coeff": 0.001,
            "critic.optim.lr": 1e-5,
            "critic.ppo_mini_batch_size": 1024,
        },
    },
    "grpo": GRPO
    | KL_LOSS
    | {f"{ROLLOUT}.n": 8, f"{ACTOR}.kl_loss_type": "low_var_kl", f"{ACTOR}.entropy_coeff": 0.001},
    "reinforce_pp": KL_LOSS
    | {"algorithm.adv_estimator": "reinforce_plus_plus", f"{ROLLOUT}.n": 1, f"{ACTOR}.kl_loss_type": "mse"},
}
ADARFT_MODELS = {
    "qwen_math_1_5b": {"model_path": MODELS["qwen_math_1_5b"], "data.max_response_length": 3000},
    "qwen_7b": {"model_path": "Qwen/Qwen2.5-7B", "data.max_response_length": 8000},
}

EXPECTED = {
    f"{name}_{model}": ON_MATH | method | {"model_path": path}
    for name, method in {"grpo": GRPO, "dgpo": DGPO, "mathforge": DGPO | MQR}.items()
    for model, path in MODELS.items()
} | {
    f"adarft_{name}_{model}": ADARFT | method | settings
    for name, method in ADARFT_METHODS.items()
    for model, settings in ADARFT_MODELS.items()
}
for name, epochs in {"grpo": 2, "dgpo": 2, "mathforge": 1}.items():
    EXPECTED[f"{name}_deepseek_math_7b"] |= {BATCH: 32, LR: 1e-6, "steps": None, EPOCHS: epochs}
EXPECTED["single_gpu"] = EXPECTED["dgpo_qwen_math_1_5b"] | {"trainer.n_gpus_per_node": 1}
EXPECTED["lora"] = EXPECTED["dgpo_qwen_math_7b"] | {"trainer.n_gpus_per_node": 1, LR: 1e-5, f"{MODEL}.lora_rank": 32}
EXPECTED["two_nodes"] = EXPECTED["mathforge_qwen_math_7b"] | {"trainer.nnodes": 2}


@cache
def composed(recipe):
    return compose([f"recipe={recipe}"])


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("model"), max_position_embeddings=4096))


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_has_its_papers_settings(recipe):
    config = composed(recipe)
    assert {key: OmegaConf.select(config, key) for key in EXPECTED[recipe]} == EXPECTED[recipe]
    assert config.actor_rollout_ref.actor.ppo_mini_batch_size == config.data.train_batch_size
    for name in (config.data.train_files, config.data.val_files):
        (source,) = find_sources(name)
        assert source.data_set[2] in ("train", "test")


@pytest.mark.parametrize("recipe", RECIPES)
def test_verl_accepts_a_recipe(recipe, model_folder):
    config = composed(recipe).copy()
    check_settings(config)
    config.actor_rollout_ref.model.path = config.critic.model.path = model_folder
    model = load_model_config(config, dry_run=True)
    is_7b = config.model_path == "Qwen/Qwen2.5-7B"
    if is_7b:  # The others' context has at least the tiny model's 4,096 tokens.
        model.hf_config.max_position_embeddings = 131072
    check_lengths(config, model, config.data.max_prompt_length + config.data.max_response_length)

    ref = config.actor_rollout_ref.ref
    OmegaConf.set_struct(ref, False)
    for key in [key for key in ref if key.startswith("log_prob_")]:  # As veRL's worker renames them.
        ref[key.replace("log_prob_use", "use").replace("log_prob", "ppo")] = ref.pop(key)
    roles = [config.actor_rollout_ref.actor, ref, *([config.critic] if has_critic(config) else [])]
    assert {omega_conf_to_dataclass(role).engine.ulysses_sequence_parallel_size for role in roles} == {1 + is_7b}
    ranks = config.trainer.nnodes * config.trainer.n_gpus_per_node
    assert ranks % config.actor_rollout_ref.rollout.tensor_model_parallel_size == 0


def test_no_recipe_is_missing():
    assert sorted(EXPECTED) == RECIPES


def test_a_recipe_leaves_a_method_its_own_settings():
    def keys(group):
        files = [file for file in (CONFIGS / group).rglob("*.yaml") if file.stem != "demo"]
        return {key for file in files for key, _ in flatten(OmegaConf.to_container(OmegaConf.load(file)))}

    assert keys("recipe") & keys("method") == {"defaults"}


def test_a_recipe_takes_a_local_copy_and_another_curriculum(tmp_path):
    file = tmp_path / "pool.jsonl"
    file.write_text("".join(f'{{"problem": "{n} + 1?", "ground_truth": "{n + 1}"}}\n' for n in range(1030)))
    local = [f"data.train_files={file}", f"data.val_files={file}"]
    config = compose(["recipe=adarft_ppo_qwen_7b", "curriculum=uniform", *local])
    assert len(read_questions(config).train) == 1030
