"""The training and validation questions of a run."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
from omegaconf import DictConfig, OmegaConf

from mathforge_verl.data.problems import Problems
from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.data.reader import read_problems
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.training.parts import build_curriculum, uses_our_grader


@dataclass(frozen=True)
class RunQuestions:
    train: Problems
    val: Problems
    notes: tuple[str, ...] = ()  # what the user should know about how they were chosen


def read_questions(config: DictConfig) -> RunQuestions:
    data = config.data

    def read(files: Any) -> Problems:
        names = [files] if isinstance(files, str | int) else files
        problems = read_problems(list(map(str, names)), data.prompt_key, uses_our_grader(config))
        for key in (data.image_key, data.video_key, data.audio_key):
            if key in problems.table.column_names and any(problems.table[key].to_pylist()):
                raise MathforgeError(f"{files} has {key}, but mathforge trains on text only.")
        return problems

    return choose_questions(config, read(data.train_files), read(data.val_files) if data.val_files else None)


def choose_questions(config: DictConfig, train: Problems, val: Problems | None) -> RunQuestions:
    data, notes = config.data, [*train.notes, *(val.notes if val else ())]
    hold_out_seed, val_seed = (config.seed, data.seed) if config.split_seed is None else [config.split_seed] * 2
    if val is None:
        train, val = train.hold_out(min(config.hold_out, max(1, len(train) // 10)), hold_out_seed)
        notes.append(f"No data.val_files: {len(val):,} training questions are held out for validation (val.parquet).")
    train = _sample(config, train, data.train_max_samples, data.seed)
    val = _sample(config, val, data.val_max_samples, val_seed)
    questions = RunQuestions(train, val, tuple(dict.fromkeys(notes)))
    _check(config, questions)
    return questions


def _sample(config: DictConfig, problems: Problems, most: int, seed: int | None) -> Problems:
    """The rows that veRL's dataset would keep."""
    if not 0 < most < len(problems):
        return problems
    chance = np.random.default_rng(seed)
    rows = chance.choice(len(problems), most, replace=False) if config.data.shuffle else np.arange(most)
    return problems.where(np.isin(np.arange(len(problems)), rows))


def configured_format(config: DictConfig, folder: str, tokenizer: Any, generation_config: Any = None) -> PromptFormat:
    """A model that was trained here keeps the format in its folder, apart from what the settings change."""
    if template := config.actor_rollout_ref.model.custom_chat_template:
        tokenizer.chat_template = template
    saved = None if template else PromptFormat.load(folder)
    prompt_format = saved or PromptFormat.of_tokenizer(tokenizer, generation_config)
    prompt = config.prompt
    options: Any = OmegaConf.to_container(config.data.apply_chat_template_kwargs)
    stop = [prompt.stop] if isinstance(prompt.stop, str) else list(map(str, prompt.stop))
    return prompt_format.changed(tokenizer, prompt.system, prompt.instruction, prompt.thinking, stop, options)


def prompt_limit(config: DictConfig) -> int:
    return min(config.data.max_prompt_length, config.actor_rollout_ref.rollout.prompt_length)


def fit_to_model(
    config: DictConfig, questions: RunQuestions, prompt_format: PromptFormat, tokenizer: Any
) -> tuple[RunQuestions, int]:
    """Refuses or drops over-long prompts, whose beginning veRL would cut off. Also returns the longest prompt left."""
    limit, longest = prompt_limit(config), 0
    kept, notes = [], list(questions.notes)
    for split, problems in (("train", questions.train), ("val", questions.val)):
        lengths = np.fromiter(map(len, prompt_format.tokens(tokenizer, problems.prompts)), dtype=np.int64)
        fits = lengths <= limit
        if not fits.all():
            count = f"{(~fits).sum():,} of {len(fits):,} {split} prompts"
            if not config.data.filter_overlong_prompts:
                start = problems.prompts[lengths.argmax()][-1]["content"][:40]
                raise MathforgeError(
                    f"{count} are longer than data.max_prompt_length={limit}; the longest, {start!r}..., has "
                    f"{lengths.max()} tokens. Raise the limit, or drop them with data.filter_overlong_prompts=true."
                )
            notes.append(f"Dropped {count} that are longer than {limit} tokens.")
        kept.append(problems.where(fits))
        longest = max(longest, int(lengths[fits].max(initial=0)))
    questions = RunQuestions(kept[0], kept[1], tuple(notes))
    _check(config, questions)
    return questions, longest


def fingerprint(problems: Problems, with_prompts: bool = True) -> str:
    table = problems.table
    gold = table["reward_model"].to_pylist() if "reward_model" in table.column_names else []
    digest = hashlib.sha256(problems.difficulties.tobytes())
    for column in (problems.ids, gold, problems.prompts if with_prompts else []):
        digest.update(repr(column).encode())
    return digest.hexdigest()


def other_questions(run: RunFolder, questions: RunQuestions, with_prompts: bool = True) -> Path | None:
    """The run's file that holds other questions than these, if one does."""
    for problems, file in ((questions.train, run.train_data), (questions.val, run.val_data)):
        saved = Problems(pyarrow.parquet.read_table(file), problems.prompt_key)
        if fingerprint(saved, with_prompts) != fingerprint(problems, with_prompts):
            return file
    return None


def _check(config: DictConfig, questions: RunQuestions) -> None:
    notes = "".join(f" {note}" for note in questions.notes)
    for key in ("train_batch_size", "gen_batch_size"):
        if (config.data[key] or 0) > len(questions.train):
            raise MathforgeError(
                f"data.{key}={config.data[key]} is larger than the {len(questions.train):,} training questions.{notes}"
            )
    if not len(questions.val):
        raise MathforgeError(f"No validation question is left.{notes}")
    build_curriculum(config, questions.train.difficulties).next_batch(config.data.train_batch_size)
