"""The metrics of veRL's old-log-prob pass, by veRL's own functions, from whichever rows were run."""

from omegaconf import DictConfig
from torch.nn.utils.rnn import pad_sequence
from verl import DataProto
from verl.trainer.ppo.core_algos import agg_loss
from verl.trainer.ppo.rollout_corr_helper import compute_rollout_correction_and_add_to_batch
from verl.utils.debug.metrics import calculate_debug_metrics

from mathforge_verl.training.runtime.loss import Record


def policy_metrics(records: list[Record], actor: DictConfig) -> dict[str, float]:
    rows = {key: pad_sequence([record[key] for record in records], batch_first=True) for key in records[0]}
    mask = rows["response_mask"]
    entropy = agg_loss(rows["entropy"], mask, actor.loss_agg_mode, loss_scale_factor=actor.loss_scale_factor)
    metrics = {"actor/entropy": entropy.item()}
    if "rollout_log_probs" in rows:
        data = DataProto.from_dict({**rows, "responses": mask})  # Only the width of `responses` is read.
        metrics |= calculate_debug_metrics(data) | compute_rollout_correction_and_add_to_batch(data, {})[1]
    return metrics
