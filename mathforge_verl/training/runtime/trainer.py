"""The trainer of `mathforge train`: a curriculum, question weights and the run folder, around veRL's step."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transfer_queue as tq
from omegaconf import DictConfig
from tensordict import TensorDict
from transfer_queue import KVBatchMeta
from verl.utils import tensordict_utils as tu
from verl.utils.dataset.rl_dataset import collate_fn

from mathforge_verl.algorithms import valid_mean_scale
from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.data.problems import Problems
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import FORMAT_VERSION, RunFolder
from mathforge_verl.training.curriculum_actor import RemoteCurriculum
from mathforge_verl.training.events import Event, Logged, Note, Started
from mathforge_verl.training.parts import question_weights
from mathforge_verl.training.runtime.fast_trainer import FastTrainer, Metrics
from mathforge_verl.training.runtime.outcomes import Outcomes, as_accuracy
from mathforge_verl.training.savings import Savings
from mathforge_verl.training.stall import Stall

_STATE_FILE = "mathforge.json"


class MathforgeTrainer(FastTrainer):
    def __init__(self, config: DictConfig, savings: Savings, run: RunFolder, report: Callable[[Event], None]) -> None:
        super().__init__(config, savings)
        self.run_folder = run
        self.report = report
        self.stall = Stall()
        self._tracking: Any = None
        self._unsaved_updates = False

    # The curriculum takes the place of veRL's training loader.

    def _init_dataloader(self) -> None:
        super()._init_dataloader()
        # Read back from veRL's dataset, which may have sampled or filtered the file.
        problems = Problems(self.train_dataset.dataframe.select_columns("extra_info").with_format("arrow")[:])
        self.ids, self.difficulties = problems.ids, problems.difficulties
        self.curriculum = RemoteCurriculum(self.config, self.difficulties)
        # veRL also stops at total_epochs.
        self.config.trainer.total_epochs = math.ceil(self.total_training_steps / self.steps_per_epoch)

    def _fetch_one_gen_batch(self) -> TensorDict:
        questions = self.curriculum.next_batch(self.config.data.train_batch_size).tolist()
        # veRL's random group ids would reorder the rows from run to run.
        self._question_of = {f"{self.global_steps}-{draw:07}": question for draw, question in enumerate(questions)}
        rows = collate_fn([self.train_dataset[question] for question in questions])
        return tu.get_tensordict({**rows, "uid": np.array(list(self._question_of), dtype=object)})

    def _compute_advantage(self, batch: KVBatchMeta, metrics: Metrics) -> KVBatchMeta:
        outcomes = Outcomes.read(batch)
        batch = super()._compute_advantage(batch, metrics)
        weights = question_weights(self.config, outcomes.groups)
        self._scale_advantages(batch, outcomes, weights)

        questions = [self._question_of[str(group)] for group in outcomes.groups.ids]
        metrics.update(outcomes.metrics())
        metrics.update({f"curriculum/{key}": value for key, value in self.curriculum.metrics().items()})
        if not np.isnan(difficulties := self.difficulties[questions]).any():
            metrics["curriculum/mean_difficulty"] = difficulties.mean()
        self.curriculum.observe(questions, outcomes.right, outcomes.groups.sizes)
        self.run_folder.add_questions(
            {"step": self.global_steps, "id": self.ids[question], "difficulty": self.difficulties[question], **row}
            for question, row in zip(questions, outcomes.question_rows(weights), strict=True)
        )
        return batch

    def _scale_advantages(self, batch: KVBatchMeta, outcomes: Outcomes, weights: Floats) -> None:
        groups, actor = outcomes.groups, self.config.actor_rollout_ref.actor
        if self.config.method.valid_mean and actor.loss_agg_mode != "token-sum":
            # veRL's sapo loss averages by sequence whatever the mode.
            by_token = actor.loss_agg_mode == "token-mean" and actor.policy_loss.loss_mode != "sapo"
            weights = weights * valid_mean_scale(groups, outcomes.tokens if by_token else np.ones_like(outcomes.tokens))
        if (weights == 1).all():
            return
        factors = np.ones(len(batch))
        factors[outcomes.is_real] = weights[groups.group_of]
        rows = tq.kv_batch_get(batch.keys, batch.partition_id, "advantages")["advantages"].unbind()
        scaled = [row * factor for row, factor in zip(rows, factors.tolist(), strict=True)]
        fields = TensorDict({"advantages": torch.nested.as_nested_tensor(scaled, layout=torch.jagged)}, len(batch))
        tq.kv_batch_put(batch.keys, batch.partition_id, fields)

    # A run that has nothing to learn from stops, but keeps what it learned before.

    def _update_actor(self, batch: KVBatchMeta, metrics: Metrics) -> KVBatchMeta:
        batch = super()._update_actor(batch, metrics)
        self.stall.record(bool(metrics["actor/update_skipped"]), metrics["train/accuracy"])
        self._unsaved_updates |= not metrics["actor/update_skipped"]
        if not math.isfinite(metrics.get("actor/grad_norm", 0)):
            self.report(Note(f"Step {self.global_steps}: the gradient was not finite, so veRL dropped the update."))
        return batch

    def on_step_end(self) -> None:
        if self.stall.reached and self._unsaved_updates and self.config.trainer.save_freq > 0:
            self._save_checkpoint()
        super().on_step_end()

    def on_step_begin(self) -> None:
        if self.stall.reached:
            raise MathforgeError(self.stall.explain())

    # Checkpoints also hold the curriculum.

    def _save_checkpoint(self) -> None:
        # Ours first: veRL's last act marks the checkpoint as whole.
        folder = Path(self.config.trainer.default_local_dir, f"global_step_{self.global_steps}")
        folder.mkdir(parents=True, exist_ok=True)
        curriculum = {"name": self.config.curriculum.name, "questions": len(self.ids)}
        state = {"format_version": FORMAT_VERSION, "curriculum": curriculum, "state": self.curriculum.state_dict()}
        (folder / _STATE_FILE).write_text(json.dumps(state), encoding="utf-8")
        super()._save_checkpoint()
        self._unsaved_updates = False

    def _load_checkpoint(self) -> None:
        super()._load_checkpoint()
        if self.global_steps:
            trainer = self.config.trainer
            latest = Path(trainer.default_local_dir, f"global_step_{self.global_steps}")
            self._load_curriculum(Path(trainer.resume_from_path) if trainer.resume_mode == "resume_path" else latest)
        self.report(Started(self.global_steps, self.total_training_steps))

    def _load_curriculum(self, folder: Path) -> None:
        file = folder / _STATE_FILE
        saved = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
        if saved.get("curriculum") != {"name": self.config.curriculum.name, "questions": len(self.ids)}:
            raise MathforgeError(f"{folder} was not saved by `mathforge train` with this curriculum and data.")
        if self.global_steps >= self.total_training_steps:
            raise MathforgeError(f"{folder} has already reached step {self.global_steps}. Raise steps to go on.")
        self.curriculum.load_state_dict(saved["state"])
        self.report(Note(f"Continuing from {folder}"))

    # The run folder and the terminal get whatever veRL's loggers get.

    def _val_metrics_update(
        self, data_sources: Any, sample_uids: Any, extra: Any, *args: Any, **kwargs: Any
    ) -> Metrics:
        accuracy = as_accuracy(extra.get("acc", [None])).mean()
        return {
            **super()._val_metrics_update(data_sources, sample_uids, extra, *args, **kwargs),
            "val/accuracy": accuracy,
        }

    @property
    def logger(self) -> Any:
        return self._tracking

    @logger.setter
    def logger(self, tracking: Any) -> None:
        tracking.logger["mathforge"] = self
        self._tracking = tracking

    def log(self, data: Metrics, step: int) -> None:
        row = {"step": step} | {key: np.asarray(value).item() for key, value in data.items()}
        self.run_folder.add_metrics(row)
        self.report(Logged(row))
