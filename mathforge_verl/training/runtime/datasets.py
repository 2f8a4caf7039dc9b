"""The datasets that veRL's trainer reads: its own class on the run's files, or the user's class on theirs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import torch
from omegaconf import DictConfig
from transformers import set_seed
from verl.trainer.ppo.utils import create_rl_dataset
from verl.workers.config import HFModelConfig

from mathforge_verl.data.problems import Problems
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.training.questions import RunQuestions, choose_questions

_SOURCE_ROW = "dataset_row"


class Rows(torch.utils.data.Dataset):
    """The rows of a dataset that a run uses, each with its id."""

    def __init__(self, dataset: Any, problems: Problems) -> None:
        self.problems = problems
        self._dataset, self._ids = dataset, problems.ids
        is_custom = _SOURCE_ROW in problems.table.column_names
        self._rows = problems.table[_SOURCE_ROW].to_pylist() if is_custom else range(len(problems))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, number: int) -> dict[str, Any]:
        row = self._dataset[self._rows[number]]
        required = {"data_source": "custom", "index": number, "dummy_tensor": torch.zeros(1, dtype=torch.uint8)}
        extra_info = {"id": self._ids[number]} | dict(row.get("extra_info") or {})
        return {**required, **row, "extra_info": extra_info, "question_id": self._ids[number]}


@dataclass(frozen=True)
class Datasets:
    train: Any
    val: Any

    @classmethod
    def of_run(cls, config: DictConfig, model: HFModelConfig, run: RunFolder) -> "Datasets":
        return cls(*(_open(str(file), config, model) for file in (run.train_data, run.val_data)))

    @classmethod
    def of_user(cls, config: DictConfig, model: HFModelConfig) -> tuple["Datasets", RunQuestions]:
        """Reads every row once, to measure it. Training asks the class again each time."""
        data = config.data
        set_seed(data.seed or 0)
        try:
            train = _open(data.train_files, config, model)
            val = _open(data.val_files, config, model) if data.val_files else None
            problems = _describe(train, "train"), None if val is None else _describe(val, "val")
        except MathforgeError:
            raise
        except Exception as error:
            raise MathforgeError(f"The dataset class {data.custom_cls.name} failed: {error!r}") from error
        return cls(train, train if val is None else val), choose_questions(config, *problems)

    def narrowed_to(self, questions: RunQuestions) -> "Datasets":
        return Datasets(Rows(self.train, questions.train), Rows(self.val, questions.val))


def _open(files: Any, config: DictConfig, model: HFModelConfig) -> Any:
    data = config.data.copy()
    data.filter_overlong_prompts = False  # veRL's filter gives no count, and also drops a row that raises.
    return create_rl_dataset(files, data, model.tokenizer, model.processor)


def _describe(dataset: Any, name: str) -> Problems:
    rows = [_describe_row(dataset[number], number, name) for number in range(len(dataset))]
    if not rows:
        raise MathforgeError(f"The dataset class gave no {name} rows.")
    problems = Problems(pa.Table.from_pylist(rows))
    if len(set(problems.ids)) < len(problems):
        raise MathforgeError(f"extra_info.id must be unique, but the dataset class repeats one in its {name} rows.")
    return problems


def _describe_row(row: Mapping[str, Any], number: int, name: str) -> dict[str, Any]:
    if "raw_prompt" not in row or "ground_truth" not in (row.get("reward_model") or {}):
        raise MathforgeError(f"veRL needs raw_prompt and reward_model.ground_truth, and {name} row {number} lacks one.")
    if not all(isinstance(message["content"], str) for message in row["raw_prompt"]):
        raise MathforgeError(f"mathforge trains on text only, and {name} row {number} has more.")
    extra_info = row.get("extra_info") or {}
    id_, difficulty = extra_info.get("id"), extra_info.get("difficulty")
    return {
        "prompt": [{"role": message["role"], "content": message["content"]} for message in row["raw_prompt"]],
        "reward_model": {"ground_truth": str(row["reward_model"]["ground_truth"])},
        "extra_info": {
            "id": f"{name}:{number}" if id_ is None else str(id_),
            "difficulty": None if difficulty is None or isinstance(difficulty, str) else float(difficulty),
        },
        _SOURCE_ROW: number,
    }
