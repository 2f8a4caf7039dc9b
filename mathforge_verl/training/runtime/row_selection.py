"""Chooses the rows that an update has to run: those with an advantage, and as few others as FSDP allows."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from verl.utils.seqlen_balancing import calculate_workload, get_seqlen_balanced_partitions


@dataclass(frozen=True)
class Selection:
    rows: NDArray[np.intp]  # in the order that veRL dispatches: by rank, then by mini-batch
    full_tokens: NDArray[np.int64]  # for each of them, the loss tokens of its whole mini-batch
    settings: dict[str, int]  # for the worker


def select_rows(
    has_advantage: NDArray[np.bool_],
    lengths: NDArray[np.int64],
    loss_tokens: NDArray[np.int64],
    *,
    ranks: int,
    mini_batch_size: int,
    micro_batch_size: int | None,
) -> Selection:
    """Each row stays in the mini-batch that veRL gives it. Every rank gets equally many rows of every mini-batch."""
    by_rank = np.arange(len(lengths)).reshape(ranks, -1, mini_batch_size // ranks)
    mini_batches = by_rank.swapaxes(0, 1).reshape(-1, mini_batch_size)
    per_rank = max(1, math.ceil(has_advantage[mini_batches].sum(axis=1).max() / ranks))
    settings = {}
    if micro_batch_size:
        # Smaller micro-batches, as many as before, need fewer rows to fill them up.
        micro_batches = math.ceil(per_rank / micro_batch_size)
        settings["micro_batch_size_per_gpu"] = math.ceil(per_rank / micro_batches)
        per_rank = micro_batches * settings["micro_batch_size_per_gpu"]
    settings["kept_mini_batch_size"] = per_rank * ranks

    chosen = np.empty((ranks, len(mini_batches), per_rank), dtype=np.intp)
    for number, rows in enumerate(mini_batches):
        kept = np.sort(rows[np.lexsort((lengths[rows], ~has_advantage[rows]))[: per_rank * ranks]])
        workloads = calculate_workload(torch.from_numpy(lengths[kept]))
        chosen[:, number] = kept[get_seqlen_balanced_partitions(workloads, k_partitions=ranks, equal_size=True)]
    full_tokens = np.broadcast_to(loss_tokens[mini_batches].sum(axis=1)[:, None], chosen.shape)
    return Selection(chosen.ravel(), full_tokens.flatten(), settings)
