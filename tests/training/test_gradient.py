"""The gradient that veRL's worker, FSDP engine and loss give the optimizer, on one rank and on two."""

import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from mathforge_verl.training.compose import compose
from mathforge_verl.training.keys import ACTOR, MODEL, REF, ROLLOUT
from mathforge_verl.training.savings import ROW_WISE_LOSSES
from mathforge_verl.training.worker_check import lone_rank_environment
from tests.oracle import dgpo_loss, flatten, relative_error
from tests.tiny import save_tiny_model, tiny_model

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

# Set on a composed config, since hardware=cpu would replace those for GPUs.
PLAIN = {"fast_step": False}
PACKED = {f"{MODEL}.use_remove_padding": True}
BF16 = {f"{ACTOR}.fsdp_config.mixed_precision.param_dtype": "bf16"}
SPLIT = PACKED | {f"{role}.ulysses_sequence_parallel_size": 2 for role in (ACTOR, REF)}
LORA = {f"{MODEL}.lora_rank": 4}


def micro_batches(size):
    return {
        **{f"{ACTOR}.use_dynamic_bsz": False, f"{ACTOR}.ppo_micro_batch_size_per_gpu": size},
        **{f"{role}.log_prob_use_dynamic_bsz": False for role in (ROLLOUT, REF)},
        **{f"{role}.log_prob_micro_batch_size_per_gpu": size for role in (ROLLOUT, REF)},
    }


def dynamic(tokens):
    return {f"{ACTOR}.ppo_max_token_len_per_gpu": tokens}


ONE_UPDATE = {
    "plain, micro-batch 1": PLAIN | micro_batches(1),
    "plain, micro-batch 12": PLAIN | micro_batches(12),
    "plain, dynamic": PLAIN | dynamic(40),
    "fast, micro-batch 1": micro_batches(1),
    "fast, micro-batch 3": micro_batches(3) | {f"{MODEL}.enable_gradient_checkpointing": False},
    "fast, micro-batch 12": micro_batches(12),
    "fast, dynamic": dynamic(20),
    "fast, temperature": {f"{ROLLOUT}.temperature": 0.7},
    "fast, remove-padding": PACKED | dynamic(40),
    "fast, remove-padding, micro-batch 3": PACKED | micro_batches(3),
    "fast, remove-padding to a length": PACKED | {f"{ACTOR}.fsdp_config.pad_to_length": True},
    "plain, bf16, remove-padding": PLAIN | BF16 | PACKED | dynamic(40),
    "fast, bf16, remove-padding": BF16 | PACKED | dynamic(40),
    "fast, bf16": BF16,
    "fast, sequence parallel": SPLIT | dynamic(20),
}

# Compared with the plain step. Where there are several updates, the weights move between them.
SEVERAL_UPDATES = {f"{ACTOR}.ppo_mini_batch_size": 2, f"{ACTOR}.ppo_epochs": 2, f"{ACTOR}.optim.lr": 0.05}
SEVERAL_UPDATES |= micro_batches(2)
REGULARISED = {f"{ACTOR}.use_kl_loss": True, f"{ACTOR}.kl_loss_coef": 1, f"{ACTOR}.entropy_coeff": 0.3}
OTHER_LOSSES = {
    **{loss: {f"{ACTOR}.policy_loss.loss_mode": loss} | SEVERAL_UPDATES for loss in ROW_WISE_LOSSES},
    "sequence mean": {f"{ACTOR}.loss_agg_mode": "seq-mean-token-mean"},
    "constant length": {f"{ACTOR}.loss_agg_mode": "seq-mean-token-sum-norm", f"{ACTOR}.loss_scale_factor": 8},
    "KL and entropy": REGULARISED | SEVERAL_UPDATES,
    "KL and entropy, remove-padding": REGULARISED | PACKED,
    "KL and entropy, sequence parallel": REGULARISED | SPLIT,
    "LoRA, remove-padding": LORA | PACKED,
}


@pytest.fixture(scope="module")
def shared_config(tmp_path_factory):
    model = save_tiny_model(tmp_path_factory.mktemp("model"))
    return compose(
        [
            *("hardware=cpu", f"model_path={model}", f"data.train_batch_size={QUESTIONS}", f"{ROLLOUT}.n={SAMPLES}"),
            *(f"{ACTOR}.optim.optimizer=SGD", f"{ACTOR}.optim.lr=0", f"{ACTOR}.optim.clip_grad=1e9"),
        ]
    )


@pytest.fixture(scope="module", params=[1, 2], ids=["one rank", "two ranks"])
def results(request, shared_config, tmp_path_factory):
    folder, ranks = tmp_path_factory.mktemp("ranks"), request.param

    def config_with(settings):
        config = shared_config.copy()
        for key, value in settings.items():
            OmegaConf.update(config, key, min(value, ranks) if "ulysses" in key else value)
        return config

    cases = {name: (config_with(settings), BATCHES) for name, settings in ONE_UPDATE.items()}
    for name, settings in OTHER_LOSSES.items():
        for mode, step in (("fast", {}), ("plain", PLAIN)):
            cases[name, mode] = config_with(settings | step), {2: batch(2)}
    (folder / "cases").write_bytes(pickle.dumps(cases))

    command = [sys.executable, "-m", "tests.training.gradient_rank", folder / "cases", folder / "results"]
    environments = [lone_rank_environment(shared_config, folder, rank, ranks) for rank in range(ranks)]
    one_thread = {"RAY_LOCAL_WORLD_SIZE": "1000", "OMP_NUM_THREADS": "1"}
    root = Path(__file__).parents[2]
    processes = [subprocess.Popen(command, cwd=root, env=os.environ | mine | one_thread) for mine in environments]
    try:
        assert [process.wait(900) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
    return torch.load(folder / "results")


@cache
def formula(valid_groups, temperature):
    model = tiny_model().double()
    loss = dgpo_loss(model, BATCHES[valid_groups], temperature)
    return flatten(torch.autograd.grad(loss, model.parameters()))


@pytest.mark.parametrize("valid_groups", [1, QUESTIONS - 1, QUESTIONS])
@pytest.mark.parametrize("case", ONE_UPDATE)
def test_dgpo_gradient_equals_the_formula(results, case, valid_groups):
    (gradient,) = results[case][valid_groups]["gradients"]
    error = relative_error(gradient, formula(valid_groups, 0.7 if "temperature" in case else 1.0))
    # bf16 keeps 8 bits. An error far below that would mean that the case ran in fp32.
    assert 1e-3 < error < 5e-2 if "bf16" in case else error < 1e-5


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
    assert (fast["rows"] == plain["rows"]) == case.startswith("KL and entropy")
