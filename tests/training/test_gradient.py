"""The gradient that veRL's worker, FSDP engine and loss give the optimizer, on one rank and on two."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from mathforge_verl.cluster.environment import loopback_environment
from mathforge_verl.training.compose import compose
from mathforge_verl.training.savings import ROW_WISE_LOSSES
from tests.oracle import dgpo_loss, flatten, relative_error
from tests.tiny import save_tiny_model, tiny_model

ACTOR = "actor_rollout_ref.actor"
MICRO = f"{ACTOR}.ppo_micro_batch_size_per_gpu"
QUESTIONS, SAMPLES = 6, 4


def batch(valid_groups):
    random = np.random.default_rng(valid_groups)
    return [
        (
            [5, 6, 7, *random.integers(1, 8, random.integers(1, 6)).tolist()],
            [random.integers(1, 4, random.integers(1, 8)).tolist() for _ in range(SAMPLES)],
            [float(sample <= group % 3) if group < valid_groups else float(group % 2) for sample in range(SAMPLES)],
        )
        for group in range(QUESTIONS)
    ]


BATCHES = {valid_groups: batch(valid_groups) for valid_groups in (0, 1, QUESTIONS - 1, QUESTIONS)}

ONE_UPDATE = {
    "plain, micro-batch 1": ["fast_step=false", f"{MICRO}=1"],
    "plain, micro-batch 12": ["fast_step=false", f"{MICRO}=12"],
    "plain, dynamic": ["fast_step=false", f"{ACTOR}.ppo_max_token_len_per_gpu=40"],
    "fast, micro-batch 1": [f"{MICRO}=1"],
    "fast, micro-batch 3": [f"{MICRO}=3", "actor_rollout_ref.model.enable_gradient_checkpointing=false"],
    "fast, micro-batch 12": [f"{MICRO}=12"],
    "fast, dynamic": [f"{ACTOR}.ppo_max_token_len_per_gpu=20"],
    "fast, remove-padding": [
        "actor_rollout_ref.model.use_remove_padding=true",
        f"{ACTOR}.ppo_max_token_len_per_gpu=40",
    ],
    "fast, temperature": ["actor_rollout_ref.rollout.temperature=0.7"],
}

# Compared with the plain step. Where there are several updates, the weights move between them.
SEVERAL_UPDATES = [f"{ACTOR}.ppo_mini_batch_size=2", f"{ACTOR}.ppo_epochs=2", f"{ACTOR}.optim.lr=0.05", f"{MICRO}=2"]
OTHER_LOSSES = {
    **{loss: [f"{ACTOR}.policy_loss.loss_mode={loss}", *SEVERAL_UPDATES] for loss in ROW_WISE_LOSSES},
    "sequence mean": [f"{ACTOR}.loss_agg_mode=seq-mean-token-mean"],
    "constant length": [f"{ACTOR}.loss_agg_mode=seq-mean-token-sum-norm", f"{ACTOR}.loss_scale_factor=8"],
    "KL and entropy": [
        f"{ACTOR}.use_kl_loss=true",
        f"{ACTOR}.kl_loss_coef=1",
        f"{ACTOR}.entropy_coeff=0.3",
        *SEVERAL_UPDATES,
    ],
}


@pytest.fixture(scope="module")
def cases_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gradient")
    shared = [
        *("hardware=cpu", f"model_path={save_tiny_model(folder / 'model')}", f"data.train_batch_size={QUESTIONS}"),
        *(f"actor_rollout_ref.rollout.n={SAMPLES}", f"{ACTOR}.optim.optimizer=SGD", f"{ACTOR}.optim.lr=0"),
        *(f"{ACTOR}.optim.clip_grad=1e9", f"{ACTOR}.optim.total_training_steps=9"),
    ]
    cases = {name: (compose(shared + overrides), BATCHES) for name, overrides in ONE_UPDATE.items()}
    for name, overrides in OTHER_LOSSES.items():
        fast = compose(shared + overrides)
        plain = fast.copy()
        plain.fast_step = False
        cases |= {(name, "fast"): (fast, {2: batch(2)}), (name, "plain"): (plain, {2: batch(2)})}
    (folder / "cases").write_bytes(pickle.dumps(cases))
    return folder / "cases"


@pytest.fixture(scope="module", params=[1, 2], ids=["one rank", "two ranks"])
def results(request, cases_file, tmp_path_factory):
    folder, ranks = tmp_path_factory.mktemp("ranks"), request.param
    environment = os.environ | loopback_environment(folder)
    environment |= {"VERL_PLATFORM": "cpu", "WG_BACKEND": "ray", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    environment |= {"WORLD_SIZE": str(ranks), "RAY_LOCAL_WORLD_SIZE": "1000", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.training.gradient_rank", cases_file, folder / "results"]
    root = Path(__file__).parents[2]
    processes = [subprocess.Popen(command, cwd=root, env=environment | {"RANK": str(rank)}) for rank in range(ranks)]
    try:
        assert [process.wait(300) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
    return torch.load(folder / "results")


@pytest.mark.parametrize("valid_groups", [1, QUESTIONS - 1, QUESTIONS])
@pytest.mark.parametrize("case", ONE_UPDATE)
def test_dgpo_gradient_equals_the_formula(results, case, valid_groups):
    model = tiny_model().double()
    loss = dgpo_loss(model, BATCHES[valid_groups], temperature=0.7 if "temperature" in case else 1.0)
    (gradient,) = results[case][valid_groups]["gradients"]
    assert relative_error(gradient, flatten(torch.autograd.grad(loss, model.parameters()))) < 1e-5


@pytest.mark.parametrize("case", ONE_UPDATE)
def test_no_valid_group_gives_no_gradient(results, case):
    (gradient,) = results[case][0]["gradients"]
    assert not gradient.any()


def test_the_fast_step_runs_only_valid_groups(results):
    assert [results["fast, micro-batch 12"][valid]["rows"] for valid in (1, QUESTIONS)] == [SAMPLES, 24]
    assert results["plain, micro-batch 12"][1]["rows"] == 24


@pytest.mark.parametrize("case", OTHER_LOSSES)
def test_other_losses_and_several_updates_are_unchanged(results, case):
    fast, plain = (results[case, mode][2] for mode in ("fast", "plain"))
    assert len(fast["gradients"]) == len(plain["gradients"])
    assert relative_error(flatten(fast["gradients"]), flatten(plain["gradients"])) < 1e-5
    assert (fast["rows"] == plain["rows"]) == (case == "KL and entropy")
