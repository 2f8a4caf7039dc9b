"""One FSDP rank without Ray: runs batches through the real actor worker, and saves what its optimizer is given."""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from verl.trainer.ppo.core_algos import get_adv_estimator_fn
from verl.utils import tensordict_utils as tu
from verl.workers.utils.padding import response_from_nested

from mathforge_verl.training.runtime.loss import FULL_TOKENS
from mathforge_verl.training.runtime.row_selection import select_rows
from mathforge_verl.training.runtime.workers import ActorWorker
from mathforge_verl.training.savings import plan_savings
from tests.oracle import flatten


def nested(rows):
    return torch.nested.as_nested_tensor([torch.as_tensor(row) for row in rows], layout=torch.jagged)


def dgpo_rows(groups):
    rows = [
        {"uid": uid, "prompts": prompt, "responses": response, "reward": reward}
        for uid, (prompt, responses, rewards) in enumerate(groups)
        for response, reward in zip(responses, rewards, strict=True)
    ]
    mask = nested([[1] * len(row["responses"]) for row in rows]).to_padded_tensor(0)
    rewards = torch.zeros(mask.shape)
    rewards[:, 0] = torch.tensor([row.pop("reward") for row in rows])
    index = np.array([row.pop("uid") for row in rows])
    advantages, _ = get_adv_estimator_fn("dgpo")(token_level_rewards=rewards, response_mask=mask, index=index)
    for row, advantage in zip(rows, advantages, strict=True):
        length, input_ids = len(row["responses"]), row["prompts"] + row["responses"]
        row |= {"input_ids": input_ids, "position_ids": range(len(input_ids)), "advantages": advantage[:length]}
        row["response_mask"] = row["loss_mask"] = [1] * length
    # Shuffled, so that groups cross ranks and mini-batches, and the second rank's rows are not like the first's.
    return [rows[number] for number in np.random.default_rng(0).permutation(len(rows))]


def this_ranks_share(rows, config, **settings):
    size = len(rows) // dist.get_world_size()
    mine = rows[size * dist.get_rank() :][:size]
    fields = {key: (torch.tensor if key == FULL_TOKENS else nested)([row[key] for row in mine]) for key in rows[0]}
    return tu.get_tensordict(fields, {"temperature": config.actor_rollout_ref.rollout.temperature, **settings})


def update(worker, config, savings, groups):
    actor, rows, settings = config.actor_rollout_ref.actor, dgpo_rows(groups), {}
    mini_batch_size = actor.ppo_mini_batch_size * config.actor_rollout_ref.rollout.n
    if savings.skip_zero_rows:
        selection = select_rows(
            np.array([bool(row["advantages"].any()) for row in rows]),
            np.array([len(row["input_ids"]) for row in rows]),
            np.array([len(row["responses"]) for row in rows]),
            ranks=dist.get_world_size(),
            mini_batch_size=mini_batch_size,
            micro_batch_size=actor.ppo_micro_batch_size_per_gpu,
        )
        rows = [rows[n] | {FULL_TOKENS: full} for n, full in zip(selection.rows, selection.full_tokens, strict=True)]
        settings = selection.settings

    data = this_ranks_share(
        rows,
        config,
        global_batch_size=mini_batch_size,
        mini_batch_size=mini_batch_size,
        epochs=actor.ppo_epochs,
        calculate_entropy=actor.entropy_coeff != 0,
        **settings,
    )
    passes = {"old_log_probs": worker.compute_log_prob} if not savings.reuse_log_probs else {}
    passes |= {"ref_log_prob": worker.compute_ref_log_prob} if actor.use_kl_loss else {}
    for field, compute in passes.items():
        output = compute(this_ranks_share(rows, config, compute_loss=False, **settings))
        data[field] = response_from_nested(output["log_probs"], data["response_mask"])

    gradients, engine = [], worker.actor.engine
    hook = engine.optimizer.register_step_pre_hook(
        lambda *_: gradients.append(flatten(parameter.grad.full_tensor() for parameter in engine.module.parameters()))
    )
    worker.update_actor(data)
    hook.remove()
    return {"gradients": gradients, "rows": len(rows)}


def run_case(config, batches):
    # With no rollout to give the model to, these are roles that veRL's own trainer does not combine.
    worker = ActorWorker(config.actor_rollout_ref, role="actor")
    worker.role = "actor_ref" if config.actor_rollout_ref.actor.use_kl_loss else "actor"
    worker.init_model()
    savings = plan_savings(config, worker.actor.model_config.hf_config, longest=32)
    if config.fast_step:
        worker.use_savings(savings)
    return {name: update(worker, config, savings, groups) for name, groups in batches.items()}


if __name__ == "__main__":
    cases = pickle.loads(Path(sys.argv[1]).read_bytes())
    results = {name: run_case(config, batches) for name, (config, batches) in cases.items()}
    if dist.get_rank() == 0:
        torch.save(results, sys.argv[2])
    dist.destroy_process_group()
