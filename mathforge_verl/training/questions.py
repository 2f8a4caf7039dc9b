"""The training and validation questions of a run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from omegaconf import DictConfig

from mathforge_verl.data.problems import Problems
from mathforge_verl.data.reader import read_problems
from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.compose import GRADER
from mathforge_verl.training.parts import build_curriculum


@dataclass(frozen=True)
class RunQuestions:
    train: Problems
    val: Problems
    notes: tuple[str, ...] = ()  # what the user should know about how they were chosen


def read_questions(config: DictConfig) -> RunQuestions:
    data = config.data

    def read(files: Any) -> Problems:
        names = [files] if isinstance(files, str | int) else files
        return read_problems(
            list(map(str, names)), data.prompt_key, config.reward.custom_reward_function.path == GRADER
        )

    train = read(data.train_files)
    if data.val_files:
        questions = RunQuestions(train, read(data.val_files))
    else:
        train, val = train.hold_out(min(config.hold_out, max(1, len(train) // 10)), config.seed)
        note = f"No data.val_files: {len(val):,} training questions are held out for validation (val.parquet)."
        questions = RunQuestions(train, val, (note,))
    _check_enough(config, questions)
    build_curriculum(config, questions.train.difficulties)
    return questions


def fit_to_model(config: DictConfig, questions: RunQuestions, tokenizer: Any) -> tuple[RunQuestions, int]:
    """Refuses or drops over-long prompts, whose beginning veRL would cut off. Also returns the longest prompt left."""
    data, longest = config.data, 0
    kept, notes = {}, list(questions.notes)
    for split, problems in (("train", questions.train), ("val", questions.val)):
        lengths = prompt_lengths(problems, tokenizer, data.apply_chat_template_kwargs)
        fits = lengths <= data.max_prompt_length
        if not fits.all():
            count = f"{(~fits).sum():,} of {len(fits):,} {split} prompts"
            if not data.filter_overlong_prompts:
                raise MathforgeError(
                    f"{count} are longer than data.max_prompt_length={data.max_prompt_length}; the longest, "
                    f"{problems.ids[lengths.argmax()]}, has {lengths.max()} tokens. Raise the limit, or drop them "
                    "with data.filter_overlong_prompts=true."
                )
            notes.append(f"Dropped {count} that are longer than {data.max_prompt_length} tokens.")
        kept[split] = problems.where(fits)
        longest = max(longest, int(lengths[fits].max(initial=0)))
    questions = replace(questions, train=kept["train"], val=kept["val"], notes=tuple(notes))
    _check_enough(config, questions)
    return questions, longest


def prompt_lengths(problems: Problems, tokenizer: Any, template_options: Any) -> np.ndarray:
    if not tokenizer.chat_template:
        raise MathforgeError(
            "The model has no chat template. Give one as actor_rollout_ref.model.custom_chat_template."
        )
    prompts, chunk = problems.prompts, 4096
    return np.array(
        [
            len(tokens)
            for start in range(0, len(prompts), chunk)
            for tokens in tokenizer.apply_chat_template(
                prompts[start : start + chunk], add_generation_prompt=True, return_dict=False, **template_options
            )
        ]
    )


def _check_enough(config: DictConfig, questions: RunQuestions) -> None:
    data = config.data
    available = min(len(questions.train), data.train_max_samples if data.train_max_samples > 0 else np.inf)
    notes = "".join(f" {note}" for note in questions.notes)
    if data.train_batch_size > available:
        raise MathforgeError(
            f"data.train_batch_size={data.train_batch_size} is larger than the {available:,} training questions.{notes}"
        )
    if not len(questions.val):
        raise MathforgeError(f"No validation question is left.{notes}")
