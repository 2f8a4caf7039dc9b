"""A run's settings under their dotted keys, and which of them leave it the same run."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

_ROLLOUT = "actor_rollout_ref.rollout"

# These set how long, where or how fast a run goes, and what is recorded, but not what it learns.
_MAY_CHANGE = (
    *("steps", "run_dir", "fast_step", "notes", "stall_minutes", "max_cut_off_share", "final_validation"),
    "accept_code_changes",
    *("trainer.total_*", "trainer.*_freq", "trainer.*_dir", "trainer.max_*_ckpt_to_keep", "trainer.logger"),
    *("trainer.resume_*", "trainer.val_before_train", "trainer.log_val_generations"),
    *("*micro_batch_size*", "*max_token_len_per_gpu", "*use_dynamic_bsz", "*_offload", "*.enable_gradient_checkp*"),
    *("*num_workers", "*profiler.*", "*use_torch_compile", "ray_kwargs.*", "transfer_queue.*"),
    *(f"{_ROLLOUT}.{key}" for key in ("gpu_memory_utilization", "max_num_*", "enforce_eager", "free_cache_engine")),
    *(f"{_ROLLOUT}.engine_kwargs.torch.*", f"{_ROLLOUT}.prometheus.*"),
    "algorithm.filter_groups.max_num_gen_batches",
)


def any_of(*patterns: str) -> Callable[[str], Any]:
    """Tells whether a key matches one of the shell patterns."""
    return re.compile("|".join(map(fnmatch.translate, patterns))).match


may_change = any_of(*_MAY_CHANGE)


def method_name(name: str, estimator: str) -> str:
    """A run whose estimator was chosen through veRL's keys has no method of ours."""
    return estimator if name == "verl" else name


def short_keys(keys: Collection[str]) -> dict[str, str]:
    """Each key's last part, or all of it where another key ends the same way."""
    leaves = {key: key.rpartition(".")[2] for key in keys}
    uses = Counter(leaves.values())
    return {key: leaf if uses[leaf] == 1 else key for key, leaf in leaves.items()}


def flatten(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A list counts as one value."""
    for key, value in node.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
