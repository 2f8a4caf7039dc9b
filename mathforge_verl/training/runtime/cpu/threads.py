"""Shares a machine's cores among its ranks."""

import functools
import os

import psutil
import torch
from ray._private.utils import get_num_cpus

from mathforge_verl.training.parts import RUNS_VARIABLE


def use_rank_cores() -> None:
    """Call before each pass: Ray starts a worker with one thread, and TransferQueue restores that after every read."""
    torch.set_num_threads(_rank_cores())


@functools.cache
def _rank_cores() -> int:
    # More threads than free physical cores are several times slower. Ray's count follows a container's quota.
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else get_num_cpus()
    cores = min(get_num_cpus(), psutil.cpu_count(logical=False) or 1, allowed)
    ranks = int(os.environ.get("RAY_LOCAL_WORLD_SIZE", 1)) * int(os.environ.get(RUNS_VARIABLE, 1))
    return max(1, int(cores) // ranks)
