"""DAPO's dynamic sampling: how many more questions to draw until a batch has only valid groups."""

import math

from omegaconf import DictConfig

from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.stall import why_silent

WHOLE_REWARD = ("reward", "seq_reward", "seq_final_reward")  # veRL's names for it as a metric to filter by
DEFAULT_CAP = 10  # in batches of questions a step

_MARGIN = 1.2  # A round too small costs another pass of the rollout.


def more_questions(config: DictConfig, drawn: int, valid: int, accuracy: float) -> int:
    """About as many as the valid share so far calls for, and 0 once the batch is full."""
    wanted, cap = config.data.train_batch_size, config.algorithm.filter_groups.max_num_gen_batches
    if valid >= wanted:
        return 0
    batch, cap = config.data.gen_batch_size or wanted, cap if cap > 0 else DEFAULT_CAP
    if drawn >= cap * batch:
        raise MathforgeError(
            f"Resampling stopped at its cap of {drawn} questions (algorithm.filter_groups.max_num_gen_batches={cap}), "
            f"with {valid} of the {wanted} valid groups that a step needs: {why_silent(accuracy)}."
        )
    expected = math.ceil(_MARGIN * (wanted - valid) * drawn / valid) if valid else batch
    return min(expected, batch, cap * batch - drawn)
