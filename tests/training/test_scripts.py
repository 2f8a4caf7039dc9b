"""What a veRL script gets after its one-line change."""

from fnmatch import fnmatch
from pathlib import Path

import hydra
import pytest
import verl
from omegaconf import OmegaConf

from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs.settings import flatten
from mathforge_verl.training.compose import compose
from mathforge_verl.training.identity import check_same_run, identity
from mathforge_verl.training.keys import ACTOR, MODEL, ROLLOUT, settings_of
from mathforge_verl.training.parts import build_curriculum
from tests.tiny import save_tiny_model

SCRIPT = [
    *("data.train_files=[a.parquet,b.parquet]", "data.val_files=c.parquet", f"{MODEL}.path=org/model"),
    *(f"{ROLLOUT}.name=vllm", f"{ROLLOUT}.log_prob_micro_batch_size_per_gpu=4", f"{ACTOR}.use_dynamic_bsz=true"),
    "+data.apply_chat_template_kwargs.enable_thinking=false",
]

# The list in docs/verl-scripts.md.
OUR_DEFAULTS = [
    "reward.custom_reward_function.*",
    "*seed",
    *("trainer.save_freq", "trainer.max_actor_ckpt_to_keep", "trainer.default_local_dir"),
    "trainer.logger",
    "critic.model.path",
]


def verls_settings(overrides):
    with hydra.initialize_config_dir(str(Path(verl.__file__).parent / "trainer" / "config"), version_base=None):
        return dict(flatten(OmegaConf.to_container(hydra.compose("ppo_trainer", overrides), resolve=True)))


def differences(ours, verls):
    sections = {key.partition(".")[0] for key in verls}
    changed = {key for key in ours | verls if key.partition(".")[0] in sections and ours.get(key) != verls.get(key)}
    return {key for key in changed if not any(fnmatch(key, listed) for listed in OUR_DEFAULTS)}


@pytest.mark.parametrize("more", ["algorithm.adv_estimator=grpo", "algorithm.adv_estimator=gae", "critic.optim.lr=1"])
def test_what_a_script_leaves_unset_keeps_verls_default(more):
    assert differences(settings_of(compose([*SCRIPT, more])), verls_settings([*SCRIPT, more])) == set()


def test_a_method_and_a_curriculum_change_only_what_they_are_about():
    script = [*SCRIPT, f"{ROLLOUT}.n=5", f"{ACTOR}.ppo_mini_batch_size=64"]
    ours = settings_of(compose(["method=dgpo", "curriculum=adarft", *script]))
    assert differences(ours, verls_settings(script)) == {"algorithm.adv_estimator"}


@pytest.mark.parametrize(
    ("override", "key", "value"),
    [
        ("custom_reward_function.path=mine.py", "reward.custom_reward_function.path", "mine.py"),
        ("reward_model.reward_manager=dapo", "reward.reward_manager.name", "dapo"),
        ("+reward_model.reward_kwargs.max_resp_len=9", "reward.reward_kwargs.max_resp_len", 9),
        (f"{ACTOR}.grad_clip=0.5", f"{ACTOR}.optim.clip_grad", 0.5),
        ("critic.grad_clip=0.5", "critic.optim.clip_grad", 0.5),
        (f"{ACTOR}.clip_ratio=0.1", f"{ACTOR}.clip_ratio_high", 0.1),
        ("critic.ppo_max_token_len_per_gpu=999", "critic.ppo_infer_max_token_len_per_gpu", 999),
        ("critic.ppo_micro_batch_size_per_gpu=2", "critic.fsdp.micro_batch_size_per_gpu", 2),
        ("data.trust_remote_code=true", f"{MODEL}.trust_remote_code", True),
        ("+trainer.remove_previous_ckpt_in_save=true", "trainer.max_actor_ckpt_to_keep", 1),
    ],
)
def test_a_key_that_verl_would_ignore_is_honoured(override, key, value):
    script = [f"{ACTOR}.ppo_micro_batch_size_per_gpu=4"]
    assert OmegaConf.select(compose(script), key) != value
    assert OmegaConf.select(compose([*script, override]), key) == value


def test_the_dapo_recipes_keys_give_its_overlong_penalty():
    buffer = [f"+reward_model.overlong_buffer.{key}" for key in ("enable=true", "len=64", "penalty_factor=1")]
    options = compose(["reward_model.reward_manager=dapo", *buffer]).reward.reward_kwargs
    assert (options.max_resp_len, options.overlong_buffer_cfg.len) == (512, 64)
    with pytest.raises(MathforgeError, match="would ignore the overlong penalty"):
        compose(buffer)


def test_data_seed_sets_the_order():
    orders = [
        build_curriculum(compose([seed]), range(99)).next_batch(9).tolist()
        for seed in ("seed=1", "data.seed=1", "data.seed=2")
    ]
    assert orders[0] == orders[1] != orders[2]


def test_an_edited_reward_continues_a_run_only_on_request(tmp_path):
    config, versions = compose([f"custom_reward_function.path={tmp_path / 'reward.py'}"]), []
    for source in ("first", "second"):
        (tmp_path / "reward.py").write_text(source)
        versions.append(identity(config))
    check_same_run(*versions, tmp_path, accept_code=True)
    with pytest.raises(MathforgeError, match="has been edited"):
        check_same_run(*versions, tmp_path)


def test_a_scripts_own_config_file(tmp_path):
    (tmp_path / "base.yaml").write_text("data: {max_response_length: 77}\n")
    (tmp_path / "mine.yaml").write_text(
        "hydra: {searchpath: [file://verl/trainer/config]}\ndefaults: [ppo_trainer, base, _self_]\n"
        "algorithm: {adv_estimator: gae}\ndata: {train_batch_size: 5, extra: 1}\ntrainer: {total_epochs: 2}\n"
    )
    config = compose(["trainer.total_epochs=3"], script_config=str(tmp_path / "mine"))
    assert (config.data.max_response_length, config.data.train_batch_size, config.data.extra) == (77, 5, 1)
    assert (config.algorithm.adv_estimator, config.method.name, config.trainer.total_epochs) == ("gae", "verl", 3)
    with pytest.raises(MathforgeError, match="conflicts with"):
        compose(["method=dgpo"], script_config=str(tmp_path / "mine"))


@pytest.mark.parametrize(
    ("overrides", "run_dir", "checkpoints", "keep"),
    [
        ("run_dir=a trainer.save_freq=5", "a", "a/checkpoints", 2),
        ("trainer.default_local_dir=b", "b", "b", 2),
        ("trainer.experiment_name=e trainer.save_freq=5", *["checkpoints/verl_examples/e"] * 2, None),
        ("run_dir=a trainer.default_local_dir=b trainer.save_freq=5 trainer.max_actor_ckpt_to_keep=3", "a", "b", 3),
    ],
)
def test_checkpoints_go_where_the_script_expects_them(overrides, run_dir, checkpoints, keep):
    config = compose(overrides.split())
    assert (config.run_dir, config.trainer.default_local_dir) == (
        f"{Path.cwd()}/{run_dir}",
        f"{Path.cwd()}/{checkpoints}",
    )
    assert config.trainer.max_actor_ckpt_to_keep == keep


@pytest.mark.parametrize(
    ("override", "refusal"),
    [
        ("steps=900", None),
        ("trainer.total_epochs=90", None),
        ("trainer.save_freq=3", None),
        (f"{ACTOR}.ppo_micro_batch_size_per_gpu=2", None),
        ("fast_step=false", None),
        ("method=grpo", "method.name was dgpo and is now grpo"),
        ("curriculum=adarft", "curriculum.name was uniform"),
        ("model_path=org/other", "model was org/model and is now org/other"),
        ("trainer.n_gpus_per_node=2", "trainer.n_gpus_per_node was 8 and is now 2"),
        ("seed=1", "seed was 0"),
        (f"{ACTOR}.optim.lr=1e-5", "optim.lr was 1e-06"),
        ("+data.apply_chat_template_kwargs.enable_thinking=false", "enable_thinking was None"),
    ],
)
def test_the_same_command_finds_its_run_and_no_other_does(override, refusal):
    first, second = compose(["model_path=org/model"]), compose(["model_path=org/model", override])
    assert (first.run_dir == second.run_dir) == (refusal is None)
    if refusal is None:
        assert identity(first) == identity(second)
    else:
        with pytest.raises(MathforgeError, match=refusal):
            check_same_run(identity(first), identity(second), Path("run"))


def test_a_model_folder_is_known_by_its_weights(tmp_path):
    config = compose([f"model_path={save_tiny_model(tmp_path / 'model')}"])
    first = identity(config)
    assert first == identity(compose([f"model_path={save_tiny_model(tmp_path / 'copy')}"]))
    weights = tmp_path / "model" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"1234")
    assert first != identity(config)
