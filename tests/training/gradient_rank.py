"""One FSDP rank without Ray: runs batches through the real actor worker, and saves what its optimizer is given."""

import gc
import pickle
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.functional import scaled_dot_product_attention
from verl.models.transformers import monkey_patch

from mathforge_verl.training.runtime.lone_worker import LoneWorker, dgpo_rows
from tests.oracle import flatten


def packed_attention(query, key, value, _mask, _length, *_, position_ids, softmax_scale, **__):
    """What flash attention's GPU kernel computes: causal attention that starts again wherever the positions do."""
    sequence = (position_ids[0] == 0).cumsum(0)
    mask = (sequence[:, None] == sequence).tril()
    heads_first = (tensor.transpose(1, 2) for tensor in (query, key, value))
    return scaled_dot_product_attention(*heads_first, mask, scale=softmax_scale, enable_gqa=True).transpose(1, 2)


def all_to_all(outputs, inputs, group, async_op):
    """gloo has only the form for a single tensor."""
    received = torch.empty_like(sent := torch.stack(inputs))
    dist.all_to_all_single(received, sent, group=group)
    outputs[:] = received.unbind()


def run_case(config, batches):
    gc.freeze()  # veRL collects garbage as a worker starts, and would walk all that came before.
    worker = LoneWorker(config)
    if config.actor_rollout_ref.model.use_remove_padding:
        # So that transformers goes through veRL's flash attention wrapper, which is where ranks exchange heads.
        for role in filter(None, (worker.worker.actor, worker.worker.ref)):
            role.engine.module.config._attn_implementation = "flash_attention_2"
    if config.fast_step:
        worker.go_fast(longest=32)
    results = {}
    for name, groups in batches.items():
        with worker.recording_gradients() as gradients:
            rows = worker.update(dgpo_rows(groups))
        results[name] = {"gradients": [flatten(gradient) for gradient in gradients], "rows": rows}
    return results


if __name__ == "__main__":
    monkey_patch._flash_attention_forward, dist.all_to_all = packed_attention, all_to_all
    cases = pickle.loads(Path(sys.argv[1]).read_bytes())
    results = {name: run_case(config, batches) for name, (config, batches) in cases.items()}
    if dist.get_rank() == 0:
        torch.save(results, sys.argv[2])
    dist.destroy_process_group()
