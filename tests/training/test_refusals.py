"""Each mistake gets one clear message, before Ray starts or weights load."""

import subprocess
import sys
from pathlib import Path

import pytest

from mathforge_verl.cli.main import main
from mathforge_verl.cluster.connect import Needs, _shortage
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.training.compose import compose
from mathforge_verl.training.launch import Job
from mathforge_verl.training.questions import read_questions
from mathforge_verl.training.runtime.preparation import prepare
from tests.tiny import graded_problems, problem, save_tiny_model, write_problems

ROLLOUT, ACTOR = "actor_rollout_ref.rollout", "actor_rollout_ref.actor"
OWN_REWARD = "custom_reward_function.path=rewards.py custom_reward_function.name"
OWN_DATASET = "data.custom_cls.path=dataset.py data.custom_cls.name"

REWARDS = """
def signed(solution_str, ground_truth, **_): return 1 if ground_truth in solution_str else -1
def shaped(solution_str, ground_truth, **_): return 1 if ground_truth in solution_str else 0.1
async def no_acc(**_): return {"score": 1}
def not_a_number(**_): return {"score": float("nan"), "acc": 0}
def with_alarm(**_): import signal; signal.signal(signal.SIGALRM, print)
def old_signature(solution_str, ground_truth): return 0
"""

DATASETS = """
from verl.utils.dataset.rl_dataset import RLHFDataset

class Longer(RLHFDataset):
    def __getitem__(self, row):
        item = super().__getitem__(row)
        item["raw_prompt"][0]["content"] += "c" * 50
        return item

class Broken(RLHFDataset):
    def __getitem__(self, row):
        return self.dataframe[row]["no such column"]
"""


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refusals")
    (save_tiny_model(folder / "model", max_position_embeddings=200) / "model.safetensors").unlink()
    write_problems(folder / "train.parquet", graded_problems())
    write_problems(folder / "ungraded.parquet", [problem("a" * number) for number in range(1, 30)])
    (folder / "reward.py").write_text("import no_such_module")
    (folder / "rewards.py").write_text(REWARDS)
    (folder / "dataset.py").write_text(DATASETS)
    return folder


@pytest.fixture
def base(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(inputs)
    return ["hardware=cpu", "model_path=./model", "data.train_files=train.parquet", f"run_dir={tmp_path / 'run'}"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.train_files=missing.parquet", "There is no data file at missing.parquet."),
        ("data.val_files=[train.parquet,gone.parquet]", "There is no data file at gone.parquet."),
        ("data.train_files=null", "Name the training data"),
        ("model_path=null", "Name a model"),
        ("model_path=./nothing", "There is no model folder at ./nothing."),
        ("reward.custom_reward_function.path=gone.py", "no reward function file at gone.py"),
        ("method=dpgo", "Unknown method 'dpgo'. Choose from: dapo, dgpo, "),
        ("curriculum=easy", "Unknown curriculum 'easy'. Choose from: adarft, "),
        ("data.train_batchsize=4", "Unknown setting 'data.train_batchsize'. Did you mean data.train_batch_size?"),
        ("metod=grpo", "Did you mean method?"),
        ("rollout.n=4", "actor_rollout_ref.rollout.n"),
        ("method=grpo,dgpo", "Cannot apply the settings"),
        ("steps", "Cannot apply the settings"),
        ("curriculum=adarft data.train_files=ungraded.parquet", "AdaRFT needs a difficulty for every question"),
        ("curriculum=adarft +curriculum.bta=0.3", "unexpected keyword argument 'bta'"),
        (f"{ROLLOUT}.n=1", "method=dgpo compares the responses to a question"),
        (f"method=grpo {ROLLOUT}.n=1", "rollout.n must be at least 2"),
        ("algorithm.adv_estimator=rloo", "rloo compares the responses to a question"),
        ("data.train_batch_size=64", "data.train_batch_size=64 is larger than the 54 training questions."),
        ("data.train_max_samples=4", "larger than the 4 training questions"),
        ("method=dgpo algorithm.adv_estimator=grpo", "conflicts with algorithm.adv_estimator=grpo"),
        ("actor_rollout_ref.model.path=other", "model_path=./model conflicts with"),
        (f"{ACTOR}.grad_clip=0.5 {ACTOR}.optim.clip_grad=2", "grad_clip=0.5 conflicts with"),
        (f"{ACTOR}.ppo_micro_batch_size=8", "veRL would ignore"),
        ("actor_rollout_ref.model.lora.rank=8", "use actor_rollout_ref.model.lora_rank"),
        ("+data.sampler.class_path=mine.py", "Use curriculum="),
        (f"{ROLLOUT}.val_kwargs.do_sample=true", "and validate at temperature 0"),
        ("reward_model.enable=true", "a reward model gives no accuracy"),
        (f"{ACTOR}.strategy=megatron", "mathforge trains on FSDP"),
        ("data.gen_batch_size=16", "needs algorithm.filter_groups.enable=true"),
        ("trainer.resume_from_path=old/global_step_3", "need each other"),
        ("trainer.resume_mode=resume_path trainer.resume_from_path=old/global_step_3", "There is no checkpoint"),
        (f"method=gspo {ACTOR}.clip_ratio=0.1", "conflicts with the method's clip_ratio_low"),
        ("+reward_model.launch_reward_fn_async=true", "veRL would ignore"),
        ("custom_reward_function.name=mine", "needs reward.custom_reward_function.path"),
        (f"algorithm.adv_estimator=remax {ACTOR}.ppo_mini_batch_size=8", "greedy baseline"),
        ("data.train_max_samples=null", "must be a whole number"),
        (f"{ACTOR}.ppo_micro_batch_size_per_gpu=abc", "must be a whole number"),
        (f"{ACTOR}.optim.lr=abc", "not the text 'abc'"),
        ("algorithm.filter_groups=null", "is a section"),
        *((f"{key}=null", f"{key} cannot be null") for key in ("method", "plugins", "trainer.default_local_dir")),
        ("trainer.default_local_dir=hdfs://a/b", "on a mounted file system"),
        ("hardware=gpu trainer.n_gpus_per_node=1", "A rollout replica takes 2 GPUs"),
        (
            f"hardware=gpu {ACTOR}.ulysses_sequence_parallel_size=2 "
            "+actor_rollout_ref.model.override_config.attn_implementation=sdpa",
            "Sequence parallelism needs flash attention",
        ),
        ("plugins=[gone.py]", "There is no Python file at"),
        ("plugins=[reward.py]", "ModuleNotFoundError: No module named 'no_such_module'"),
        ("run_dir=/ray/runtime_resources/working_dir_files/_ray_pkg_1/run", "Ray deletes"),
        ("algorithm.use_kl_in_reward=true", "makes every group valid"),
        ("method.question_weight.temperature=0", "temperature must be above 0"),
        ("steps=0", "steps must be a whole number of at least 1"),
        ("fast_step=no", "it is true or false"),
        (f"{ROLLOUT}.full_determinism=true", "Use seed= instead"),
        ("trainer.v1.trainer_mode=colocate_async", "is not supported"),
        ("custom_reward_function.path=reward.py grading.last_number=true", "has its own reward function"),
        (
            f"{ACTOR}.ppo_micro_batch_size_per_gpu=5",
            "do not divide among 1 data-parallel rank(s) in micro-batches of 5",
        ),
        ("trainer.nnodes=2", "needs a Ray cluster"),
    ],
)
def test_refused_at_once(base, tmp_path, capsys, monkeypatch, overrides, message):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert main(["train", *base, *overrides.split()]) == 1
    error = capsys.readouterr().err
    assert error.startswith("error: ")
    assert message in error
    assert not (tmp_path / "run").exists()


def test_a_refusal_imports_nothing_slow(base):
    code = "import sys; from mathforge_verl.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code, "train", *base, "data.train_batch_size=64"], capture_output=True, text=True
    )
    assert len(result.stderr.splitlines()) == 1
    assert {"hydra", "ray", "torch", "verl", "transformers"} & set(result.stdout.split()) == {"hydra"}


def prepare_run(overrides):
    """The driver's checks, as for a cluster, whose hardware is not this machine's. The model folder has no weights."""
    config, notes = compose(overrides), []
    run = RunFolder(config.run_dir)
    with run.claim(Path(config.trainer.default_local_dir), {}, lambda _: None):
        prepare(Job(config, None if config.data.custom_cls.path else read_questions(config), "cluster"), notes.append)
    return run, " ".join(notes)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.max_prompt_length=9", r"of 54 train prompts are longer than .* has 10 tokens"),
        ("data.max_prompt_length=6 data.filter_overlong_prompts=true", "larger than the . training questions.*Dropped"),
        ("data.max_response_length=191", r"makes 201 tokens, more than the model's context \(200\)"),
        (f"{ACTOR}.ppo_max_token_len_per_gpu=100", "more than actor_rollout_ref.actor.ppo_max_token_len_per_gpu"),
        ("algorithm.adv_estimator=gea", "Unknown algorithm.adv_estimator 'gea'"),
        (f"+{ACTOR}.clip_rato=0.3", "veRL rejects the settings: .*clip_rato"),
        ("reward.custom_reward_function.path=reward.py", "reward function: No module named 'no_such_module'"),
        ("model_path=.", "Cannot load the model"),
        ("reward_model.reward_manager=prime", "Cannot load the reward function: Unknown reward manager"),
        ("method=dapo reward.reward_kwargs.overlong_buffer_cfg.len=4096", "must be larger than overlong_buffer.len"),
        ("method=dapo algorithm.filter_groups.metric=accuracy", "Unknown algorithm.filter_groups.metric"),
        (f"{OWN_REWARD}=with_alarm", "only works in main thread"),
        ("trainer.logger=[wanb]", "Unknown trainer.logger 'wanb'"),
        (f"prompt.instruction={'a' * 50} data.max_prompt_length=50", "54 of 54 train prompts are longer"),
        (f"{OWN_DATASET}=Longer data.max_prompt_length=50", "54 of 54 train prompts are longer"),
        (f"{OWN_DATASET}=Broken", "The dataset class Broken failed: KeyError"),
        (f"{OWN_REWARD}=signed", "gave -1, which does not say whether the answer is right"),
        (f"{OWN_REWARD}=shaped", "gave 0.1, .* set grading.accuracy_threshold"),
        (f"{OWN_REWARD}=no_acc", "gave {'score': 1}, which does not say"),
        (f"{OWN_REWARD}=not_a_number", "must be a finite number"),
        (f"{OWN_REWARD}=old_signature", "The reward function failed .* 'data_source'"),
    ],
)
def test_refused_once_the_tokenizer_is_loaded(base, overrides, message):
    with pytest.raises(MathforgeError, match=message):
        prepare_run([*base, *overrides.split()])


def test_long_prompts_are_dropped_on_request_and_counted(base):
    run, notes = prepare_run(
        [*base, "data.val_files=train.parquet", "data.max_prompt_length=9", "data.filter_overlong_prompts=true"]
    )
    assert "Dropped 28 of 60 train prompts" in notes
    kept = read_questions(compose([*base, f"data.train_files={run.train_data}", "data.val_files=train.parquet"])).train
    assert kept.ids == read_questions(compose([*base, "data.val_files=train.parquet"])).train.ids[:32]
    assert kept.difficulties.tolist() == [10.0 * (row % 11) for row in range(32)]


@pytest.mark.parametrize("name", ["signed", "shaped", "no_acc"])
def test_a_threshold_makes_any_reward_do(base, name):
    _, notes = prepare_run([*base, *f"{OWN_REWARD}={name}".split(), "grading.accuracy_threshold=1"])
    assert f"Reward {name} in " in notes


def test_a_dry_run_needs_no_gpu_or_weights_and_writes_nothing(base, tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    gpus = ["hardware=gpu", "trainer.nnodes=2", "data.train_batch_size=16", "data.max_response_length=20"]
    assert main(["train", *base, "--dry-run", *gpus, "actor_rollout_ref.model.lora_rank=8", "prompt.system=cc"]) == 0
    output = capfd.readouterr().out
    for part in ("LoRA rank 8, 16 cuda rank(s), vllm rollout", "90 of 16 questions × 8", "First prompt: 'abccc"):
        assert part in output
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("overrides", "outcome"),
    [
        ("steps=5", "already reached step 5"),
        ("steps=9", "Continuing from step 5"),
        (f"steps=9 {ACTOR}.checkpoint.save_contents=[hf_model]", "cannot be continued"),
        ("steps=9 data.train_files=ungraded.parquet", "holds a run on other questions"),
    ],
)
def test_where_a_run_stands(base, overrides, outcome):
    run, _ = prepare_run([*base, "steps=5"])
    run.checkpoints.begin(5)
    run.checkpoints.commit(5, {}, keep=None)
    try:
        _, said = prepare_run([*base, *overrides.split()])
    except MathforgeError as error:
        said = str(error)
    assert outcome in said


def test_a_finished_run_with_no_checkpoint_is_not_started_again(base):
    run, _ = prepare_run([*base, "steps=5"])
    run.mark_finished(5)
    with pytest.raises(MathforgeError, match="ended at step 5 with no checkpoint"):
        prepare_run([*base, "steps=9"])


def test_no_gpu_never_falls_back_to_the_cpu(base, capfd, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert main(["train", *base, "hardware=gpu", "data.train_batch_size=8"]) == 1
    assert capfd.readouterr().err.startswith("error: No GPU was found. Add hardware=cpu")


@pytest.mark.parametrize(
    ("nodes", "enough"),
    [
        ([{"CPU": 9, "GPU": 2}, {"CPU": 6, "GPU": 2}], True),
        ([{"CPU": 15, "GPU": 4}], True),
        ([{"CPU": 14, "GPU": 4}], False),
        ([{"CPU": 90, "GPU": 3}, {"CPU": 90, "GPU": 1}], False),
        ([{"CPU": 90}, {"CPU": 5, "GPU": 2}, {"CPU": 6, "GPU": 2}], False),
    ],
)
def test_resources_that_ray_would_wait_for_are_missed(nodes, enough):
    assert (_shortage(Needs(nodes=2, gpus_per_node=2, cpus_per_node=6, other_cpus=3), nodes, "") is None) == enough
