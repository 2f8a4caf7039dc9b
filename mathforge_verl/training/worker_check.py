"""Has `mathforge check` run veRL's actor worker, in a process of its own and without Ray."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from mathforge_verl.checking.results import Result
from mathforge_verl.checking.workload import RESPONSES, Workload
from mathforge_verl.cluster.environment import loopback_environment
from mathforge_verl.cluster.supervisor import supervise
from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.compose import compose
from mathforge_verl.training.keys import ACTOR, MODEL
from mathforge_verl.training.launch import worker_environment

_SECONDS_TO_ANSWER = 1800
_LOG_LINES_SHOWN = 15


@dataclass(frozen=True)
class Trial:
    config: DictConfig
    workload: Workload
    limit: float  # of the gradients' difference


def lone_rank_environment(config: DictConfig, scratch: Path, rank: int = 0, ranks: int = 1) -> dict[str, str]:
    """What Ray and veRL's worker group would give a rank."""
    place = {"RANK": rank, "WORLD_SIZE": ranks, "LOCAL_RANK": rank, "RAY_LOCAL_WORLD_SIZE": ranks}
    group = {"WG_BACKEND": "ray", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 0}
    variables = {name: str(value) for name, value in (place | group).items()}
    return worker_environment(config) | loopback_environment(scratch) | variables


def check_worker(
    model: str,
    workload: Workload,
    device: str,
    flash_attention: bool,
    limit: float,
    scratch: Path,
    report: Callable[[Result], None],
) -> None:
    """With a run's default settings, but at a rate of 0, so that both steps see the same weights."""
    overrides = [f"hardware={'gpu' if device == 'cuda' else 'cpu'}", f"data.train_batch_size={workload.questions}"]
    overrides += [f"actor_rollout_ref.rollout.n={RESPONSES}", f"{ACTOR}.optim.lr=0", f"{ACTOR}.optim.clip_grad=1e9"]
    overrides += [f"{ACTOR}.ppo_max_token_len_per_gpu={workload.micro_batch_tokens}"]
    if not flash_attention:
        overrides += [f"+{MODEL}.override_config.attn_implementation=sdpa", f"{MODEL}.use_remove_padding=false"]
    config = compose(overrides)
    OmegaConf.update(config, f"{MODEL}.path", model)
    log = scratch / "worker.log"
    try:
        supervise(
            "mathforge_verl.training.runtime.worker_trial",
            Trial(config, workload, limit),
            report,
            environment=lone_rank_environment(config, scratch),
            log=log,
            scratch=scratch,
            stall_seconds=_SECONDS_TO_ANSWER,
        )
    except MathforgeError as error:
        lines = log.read_text(encoding="utf-8").splitlines()[-_LOG_LINES_SHOWN:] if log.exists() else []
        report(Result("veRL's worker", False, "\n".join([str(error), *lines])))
