"""The trainer of `mathforge train`: a curriculum, resampling and question weights around veRL's step."""

import math
from dataclasses import asdict
from typing import Any
from unittest import mock

import numpy as np
import torch
import transfer_queue as tq
from numpy.typing import NDArray
from omegaconf import DictConfig
from tensordict import TensorDict
from transfer_queue import KVBatchMeta
from transformers import set_seed
from verl.trainer.ppo.v1 import trainer_base
from verl.utils import tensordict_utils as tu
from verl.utils.dataset.rl_dataset import collate_fn

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.cluster.supervisor import Supervisor
from mathforge_verl.errors import MathforgeError
from mathforge_verl.theory import step_metrics
from mathforge_verl.training.curriculum_actor import RemoteCurriculum
from mathforge_verl.training.events import Note
from mathforge_verl.training.parts import mean_factors, question_weights, uses_our_grader
from mathforge_verl.training.questions import fingerprint
from mathforge_verl.training.resampling import more_questions
from mathforge_verl.training.runtime.agent_loop import request_seed
from mathforge_verl.training.runtime.estimators import ACCURACY
from mathforge_verl.training.runtime.fast_trainer import Metrics
from mathforge_verl.training.runtime.outcomes import Outcomes, validation_metrics
from mathforge_verl.training.runtime.preparation import Prepared
from mathforge_verl.training.runtime.replay_buffer import Take
from mathforge_verl.training.runtime.resumable_trainer import ResumableTrainer, State
from mathforge_verl.training.runtime.samples import Samples
from mathforge_verl.training.stall import Stall


class MathforgeTrainer(ResumableTrainer):
    def __init__(self, config: DictConfig, prepared: Prepared, supervisor: Supervisor) -> None:
        super().__init__(config, prepared, supervisor)
        self.datasets = prepared.datasets
        problems = self.datasets.train.problems
        self.ids, self.difficulties = problems.ids, problems.difficulties
        known = self.difficulties[np.isfinite(self.difficulties)]
        self._difficulty_range = (known.min(), known.max()) if len(known) else None
        self._curriculum_key = [config.curriculum.name, fingerprint(problems, with_prompts=False)]
        self.curriculum = RemoteCurriculum(config, self.difficulties)
        self.stall = Stall(math.inf if config.actor_rollout_ref.rollout.ignore_eos else config.max_cut_off_share)

    # The curriculum takes the place of veRL's training loader.

    def _init_dataloader(self) -> None:
        data, trainer = self.config.data, self.config.trainer
        data.dataloader_num_workers = 0  # Rows need no work, and a fork of this process's threads can hang.
        gen_batch_size = data.gen_batch_size
        with mock.patch.object(trainer_base, "create_rl_dataset", side_effect=[self.datasets.train, self.datasets.val]):
            super()._init_dataloader()
        data.gen_batch_size = gen_batch_size
        trainer.total_epochs = math.ceil(self.total_training_steps / self.steps_per_epoch)  # veRL also stops there.
        if self.config.final_validation and trainer.test_freq <= 0:
            trainer.test_freq = self.total_training_steps

    def prepare_step(self) -> Metrics:
        self._question_of: dict[str, int] = {}
        self._step_metrics = {f"curriculum/{key}": value for key, value in self.curriculum.metrics().items()}
        return super().prepare_step()

    def _next_train_batch(self, num_prompts: int | None = None) -> TensorDict:
        data, first = self.config.data, len(self._question_of)
        questions = self.curriculum.next_batch(num_prompts or data.gen_batch_size or data.train_batch_size).tolist()
        # veRL's random group ids would reorder the rows from run to run.
        drawn = {f"{self.global_steps}-{draw:07}": question for draw, question in enumerate(questions, first)}
        self._question_of |= drawn
        self._seed_dataset(first)
        rows = collate_fn([self.train_dataset[question] for question in questions])
        batch = tu.get_tensordict({**rows, "uid": np.array(list(drawn), dtype=object)})
        tu.assign_non_tensor_data(batch, "global_steps", self.global_steps)
        tu.assign_non_tensor_data(batch, "earlier_draws", first)
        return batch

    def _seed_dataset(self, draw: int | str) -> None:
        """A user's dataset class may vary its rows by chance."""
        set_seed(request_seed(self.config.data.seed, self.global_steps, draw) % 2**32)

    def take_batch(self, take: Take, partition: str, groups: int) -> KVBatchMeta:
        if partition == "train":
            return self._take_training_batch(take)
        batch = take(groups)
        self._validated.append(Outcomes.read(batch))
        self._samples.look_at(batch, self._validated[-1])
        return batch

    def _take_training_batch(self, take: Take) -> KVBatchMeta:
        """The curriculum and the logs see every group, also those that resampling then discards."""
        batch = take(len(self._question_of))
        outcomes, kept = Outcomes.read(batch), None
        filtering = self.config.algorithm.filter_groups
        self._observe(outcomes)
        while filtering.enable and kept is None:
            valid = outcomes.valid_by(filtering.metric)
            if more := more_questions(self.config, len(valid), valid.sum(), outcomes.groups.correct.mean()):
                self._add_prompts_to_generate(more)
                added = take(more)
                later = Outcomes.read(added)
                self._observe(later)
                batch = KVBatchMeta(batch.keys + added.keys, batch.tags + added.tags, batch.partition_id)
                outcomes = outcomes.followed_by(later)
            else:
                kept = valid & (np.cumsum(valid) <= self.config.data.train_batch_size)
        self.curriculum.end_step()
        self._drawn = outcomes
        return batch if kept is None else _keep_rows(batch, kept[outcomes.groups.group_of])

    def _questions_of(self, outcomes: Outcomes) -> list[int]:
        return [self._question_of[str(group)] for group in outcomes.groups.ids]

    def _observe(self, outcomes: Outcomes) -> None:
        self.curriculum.observe(self._questions_of(outcomes), outcomes.right, outcomes.groups.sizes)

    def _compute_advantage(self, batch: KVBatchMeta, metrics: Metrics) -> KVBatchMeta:
        outcomes = self._drawn.of_rows(batch)
        ACCURACY.set(outcomes.groups.correct)
        batch = super()._compute_advantage(batch, metrics)
        weights = question_weights(self.config, outcomes.groups)
        advantages = self._scale_advantages(batch, outcomes, weights)
        self._record(metrics, dict(zip(outcomes.groups.ids, weights, strict=True)), advantages)
        return batch

    def _scale_advantages(self, batch: KVBatchMeta, outcomes: Outcomes, weights: Floats) -> dict[str, float]:
        """Returns each row's mean advantage, under its key."""
        groups = outcomes.groups
        weights = weights * mean_factors(self.config, groups, outcomes.tokens)
        factor_of = dict(zip(outcomes.keys, weights[groups.group_of].tolist(), strict=True))
        rows = tq.kv_batch_get(batch.keys, batch.partition_id, "advantages")["advantages"].unbind()
        scaled = [row * factor_of.get(key, 1.0) for key, row in zip(batch.keys, rows, strict=True)]
        if (weights != 1).any():
            fields = TensorDict({"advantages": torch.nested.as_nested_tensor(scaled, layout=torch.jagged)}, len(batch))
            tq.kv_batch_put(batch.keys, batch.partition_id, fields)
        return {key: row.mean().item() for key, row in zip(batch.keys, scaled, strict=True)}

    def _record(self, metrics: Metrics, weight_of: dict[Any, float], advantage_of: dict[str, float]) -> None:
        drawn, questions = self._drawn, self._questions_of(self._drawn)
        difficulties, advantages = self.difficulties[questions], [advantage_of.get(key, 0.0) for key in drawn.keys]
        metrics |= self._step_metrics | drawn.metrics()
        metrics |= step_metrics(drawn.groups, advantages, difficulties, self._difficulty_range)
        metrics["groups/discarded"] = len(questions) - len(weight_of)
        if not np.isnan(difficulties).any():
            metrics["curriculum/mean_difficulty"] = difficulties.mean()
        self.run_folder.add_questions(
            {"step": self.global_steps, "id": self.ids[question], "difficulty": self.difficulties[question], **row}
            for question, row in zip(questions, drawn.question_rows(weight_of), strict=True)
        )

    def _validate(self) -> Metrics:
        self._validated: list[Outcomes] = []
        self._samples = Samples(self.datasets.val.problems, self.prompt_format, self.tokenizer)
        self._seed_dataset("validation")
        metrics = super()._validate()
        self.run_folder.add_samples(self._samples.rows(self.global_steps))
        return metrics | validation_metrics(self._validated, has_answers=uses_our_grader(self.config))

    # A run that has nothing to learn from stops, but keeps what it learned before.

    def step(self, metrics: Metrics, timing_raw: dict[str, float]) -> KVBatchMeta:
        batch = super().step(metrics, timing_raw)
        skipped = bool(metrics.get("actor/update_skipped"))
        self.stall.record(skipped, float(metrics["train/accuracy"]), metrics["train/cut_off_share"])
        if not math.isfinite(metrics.get("actor/grad_norm", 0)):
            self.supervisor.report(Note(f"Step {self.global_steps}: the gradient was not finite, so veRL dropped it."))
        return batch

    def reason_to_end(self) -> Exception | None:
        if reason := self.stall.reason_to_stop():
            self.stall = Stall(self.stall.max_cut_off_share)  # A run that is continued gets as long again.
            return MathforgeError(reason)
        return super().reason_to_end()

    def state_dict(self) -> State:
        stall = asdict(self.stall)
        del stall["max_cut_off_share"]
        curriculum = {"of": self._curriculum_key, "state": self.curriculum.state_dict()}
        return super().state_dict() | {"curriculum": curriculum, "stall": stall}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if self.global_steps >= self.total_training_steps and not self.config.trainer.val_only:
            raise MathforgeError(f"The checkpoint has already reached step {self.global_steps}. Raise steps to go on.")
        if state.get("curriculum", {}).get("of") == self._curriculum_key:
            self.curriculum.load_state_dict(state["curriculum"]["state"])
            self.stall = Stall(self.stall.max_cut_off_share, **state["stall"])
        else:
            self.supervisor.report(
                Note("It has no state of this curriculum on this data, so the curriculum starts anew.")
            )


def _keep_rows(batch: KVBatchMeta, keep: NDArray[np.bool_]) -> KVBatchMeta:
    if discarded := [batch.keys[row] for row in np.flatnonzero(~keep)]:
        tq.kv_clear(keys=discarded, partition_id=batch.partition_id)
    rows = np.flatnonzero(keep)
    return KVBatchMeta([batch.keys[row] for row in rows], [batch.tags[row] for row in rows], batch.partition_id)
