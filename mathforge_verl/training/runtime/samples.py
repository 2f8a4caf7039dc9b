"""The few validation responses that a run keeps, to show how they change."""

from typing import Any

import numpy as np
import transfer_queue as tq
from transfer_queue import KVBatchMeta

from mathforge_verl.data.problems import Problems
from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.training.runtime.outcomes import Outcomes

_QUESTIONS = 4


class Samples:
    def __init__(self, questions: Problems, prompt_format: PromptFormat, tokenizer: Any) -> None:
        self._format, self._tokenizer = prompt_format, tokenizer
        middles = (np.arange(_QUESTIONS) + 0.5) * len(questions) // _QUESTIONS
        shown = questions.where(np.isin(np.arange(len(questions)), middles))
        golds = [(row.get("reward_model") or {}).get("ground_truth") for row in shown.table.to_pylist()]
        self._rows: dict[str, dict[str, Any]] = {
            name: {"id": name, "question": prompt[-1]["content"], "gold": None if gold is None else str(gold)}
            for name, prompt, gold in zip(shown.ids, shown.prompts, golds, strict=True)
        }

    def look_at(self, batch: KVBatchMeta, outcomes: Outcomes) -> None:
        """Takes the first response to each of its questions in the batch."""
        asked = [fields["question_id"] for fields in outcomes.extra_fields]
        if not (first := {name: asked.index(name) for name in self._rows if name in asked}):
            return
        keys = [outcomes.keys[row] for row in first.values()]
        responses = tq.kv_batch_get(keys, batch.partition_id, "responses")["responses"].unbind()
        for (name, row), tokens in zip(first.items(), responses, strict=True):
            text = self._format.text(self._tokenizer, tokens.tolist())
            self._rows[name] |= {"response": text, "correct": bool(outcomes.groups.correct[row])}

    def rows(self, step: int) -> list[dict[str, Any]]:
        return [{"step": step, **row} for row in self._rows.values()]
