"""A trainer that keeps a run folder, and continues exactly from its last whole checkpoint."""

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig, open_dict

from mathforge_verl.cluster.supervisor import Supervisor
from mathforge_verl.runs import RunFolder
from mathforge_verl.runs.checkpoints import ADAPTER_FILE, state_of
from mathforge_verl.training.events import Logged, Note, Started
from mathforge_verl.training.launch import without_secrets
from mathforge_verl.training.parts import RUNS_VARIABLE
from mathforge_verl.training.plan import checkpoints_to_keep
from mathforge_verl.training.runtime import loggers
from mathforge_verl.training.runtime.fast_trainer import FastTrainer, Metrics
from mathforge_verl.training.runtime.preparation import Prepared

State = dict[str, Any]


class StopRequestedError(Exception):
    """Leaves veRL's loop between two steps."""


class ResumableTrainer(FastTrainer):
    def __init__(self, config: DictConfig, prepared: Prepared, supervisor: Supervisor) -> None:
        super().__init__(config, prepared, supervisor)
        self.run_folder = RunFolder(config.run_dir)
        self.checkpoints = self.run_folder.checkpoints
        self._continues = self.run_folder.has_results
        self._keep = checkpoints_to_keep(config)
        # veRL would delete the old checkpoint before the new one is whole.
        config.trainer.max_actor_ckpt_to_keep = config.trainer.max_critic_ckpt_to_keep = None
        self._saved_step: int | None = None
        self._ending: Exception | None = None
        self._has_begun = False
        self._tracking: Any = None

    def state_dict(self) -> State:
        """What a later step depends on, beyond the workers' own checkpoint."""
        return {"kl_coefficient": float(self.kl_ctrl_in_reward.value)} if self.config.algorithm.use_kl_in_reward else {}

    def load_state_dict(self, state: State) -> None:
        if self.config.algorithm.use_kl_in_reward and "kl_coefficient" in state:
            self.kl_ctrl_in_reward.value = state["kl_coefficient"]

    def reason_to_end(self) -> Exception | None:
        """Asked after each step. It is raised once that step is saved and logged."""
        return StopRequestedError() if self.supervisor.stop.is_set() else None

    def run(self) -> None:
        with contextlib.suppress(StopRequestedError):
            super().run()
            only_validated = self.config.trainer.val_only
            self.run_folder.mark_finished(self.global_steps if only_validated else self.total_training_steps)

    def fit(self, agent_loop_manager: Any) -> None:
        # The workers have their settings by now, and veRL is about to hand these to every logger.
        harmless = without_secrets(self.config)
        for section in ("ray_kwargs", "reward", "data"):
            self.config[section] = harmless[section]
        super().fit(agent_loop_manager)

    def on_step_begin(self) -> None:
        if self._ending:
            raise self._ending
        self._step_began = time.perf_counter()
        if not self._has_begun:
            self._has_begun = True
            saves = self.config.trainer.save_freq > 0
            self.supervisor.report(Started(self.global_steps - 1, self.total_training_steps, saves))

    def on_step_end(self) -> None:
        self._ending = self.reason_to_end()
        if self._ending and self.config.trainer.save_freq > 0 and self._saved_step != self.global_steps:
            self._save_checkpoint()
        super().on_step_end()

    def _save_checkpoint(self) -> None:
        self.beat("saving a checkpoint")
        self.checkpoints.begin(self.global_steps)
        super()._save_checkpoint()
        model_files = self.checkpoints.path(self.global_steps) / "actor" / "huggingface"
        model_files.mkdir(parents=True, exist_ok=True)
        self.prompt_format.save(model_files)
        (model_files / "chat_template.jinja").write_text(self.prompt_format.chat_template, encoding="utf-8")
        if adapter := self.actor_rollout_wg.adapter_config()[0]:
            (model_files.parent / ADAPTER_FILE).write_text(json.dumps(adapter, default=sorted), encoding="utf-8")
        self._saved_step = self.global_steps

    def _load_checkpoint(self) -> None:
        """veRL's own pointer to its latest checkpoint moves before the step is logged, so it is not used."""
        trainer, step = self.config.trainer, self.checkpoints.latest
        self.checkpoints.remove_unfinished()
        folder = self.checkpoints.path(step) if step else trainer.resume_from_path
        state = (folder and state_of(Path(folder))) or {}
        self.run_folder.rewind(state["log_sizes"] if step else {})
        with open_dict(trainer):
            trainer.resume_mode, trainer.resume_from_path = (
                ("resume_path", str(folder)) if folder else ("disable", None)
            )
            trainer.val_before_train &= not step  # That step has its row already.
        super()._load_checkpoint()
        if folder and not step:
            self.supervisor.report(Note(f"Starting from {folder}."))
        if folder:
            self.load_state_dict(state.get("trainer", {}))

    # The run folder and the terminal get whatever veRL's loggers get.

    @property
    def logger(self) -> Any:
        return self._tracking

    @logger.setter
    def logger(self, tracking: Any) -> None:
        if self._continues:
            loggers.replay(tracking.logger, self.run_folder.read_metrics())
        tracking.logger["mathforge"] = self
        self._tracking = tracking

    def log(self, data: Metrics, step: int) -> None:
        row = {"step": step} | {key: np.asarray(value).item() for key, value in data.items()}
        if "timing_s/step" in row:  # veRL's own timer stops before it computes the metrics and empties the queue.
            timed = row["timing_s/step"] + row.get("timing_s/testing", 0)
            row["timing_s/logging"] = max(0.0, time.perf_counter() - self._step_began - timed)
            row["perf/runs_at_once"] = int(os.environ[RUNS_VARIABLE])
        self.run_folder.add_metrics(row)
        # veRL saves before it validates and logs. Only now does the checkpoint have all that belongs to its step.
        if self._saved_step == step:
            state = {"trainer": self.state_dict(), "log_sizes": self.run_folder.log_sizes()}
            self.checkpoints.commit(step, state, self._keep)
        self.supervisor.report(Logged(row))
