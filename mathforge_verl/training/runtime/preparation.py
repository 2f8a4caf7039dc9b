"""Everything between a checked config and Ray: the tokenizer, the prompts, the reward, and where the run stands."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow.parquet
from omegaconf import DictConfig, OmegaConf

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.storage import replacing
from mathforge_verl.training.launch import Job, without_secrets
from mathforge_verl.training.parts import can_continue, total_steps
from mathforge_verl.training.plan import describe
from mathforge_verl.training.questions import configured_format, fit_to_model, other_questions
from mathforge_verl.training.runtime.datasets import Datasets
from mathforge_verl.training.runtime.preflight import check_lengths, load_model_config
from mathforge_verl.training.runtime.reward_trial import try_reward
from mathforge_verl.training.savings import Savings, plan_savings


@dataclass(frozen=True)
class Prepared:
    datasets: Datasets
    prompt_format: PromptFormat
    savings: Savings


def prepare(job: Job, say: Callable[[str], None]) -> Prepared | None:
    """None if there is nothing to train: a dry run, or a run that is complete."""
    config, run = job.config, RunFolder(job.config.run_dir)
    continues = run.has_results
    model = load_model_config(config, job.dry_run)
    saved = PromptFormat.load(run.path) if continues else None
    prompt_format = saved or configured_format(config, model.local_path, model.tokenizer, model.generation_config)
    users_datasets, questions = Datasets.of_user(config, model) if job.questions is None else (None, job.questions)
    questions, longest_prompt = fit_to_model(config, questions, prompt_format, model.tokenizer)
    longest = longest_prompt + config.data.max_response_length
    check_lengths(config, model, longest)
    # A user's dataset class may vary its prompts on purpose.
    if continues and (file := other_questions(run, questions, with_prompts=users_datasets is None)):
        raise MathforgeError(
            f"{run.path} holds a run on other questions (those in its {file.name}). Choose another run_dir."
        )
    own_rows = users_datasets and users_datasets.narrowed_to(questions).train
    row = own_rows[0] if own_rows else questions.train.table.slice(0, 1).to_pylist()[0]
    doubts = try_reward(config, model, row)

    for text in (describe(config, questions, prompt_format, longest_prompt), *config.notes, *questions.notes, *doubts):
        say(text)
    savings = plan_savings(config, model.hf_config, longest)
    for saving, why in savings.why_off.items():
        (say if job.dry_run else print)(f"fast_step: {saving} is off because {why}")
    if continues and _is_complete(config, run, total_steps(config, len(questions.train)), say):
        return None
    if job.dry_run:
        (tokens,) = prompt_format.tokens(model.tokenizer, questions.train.prompts[:1])
        say(f"First prompt: {model.tokenizer.decode(tokens)!r}")
        say(f"A response ends at: {model.tokenizer.convert_ids_to_tokens(list(prompt_format.stop_tokens))}")
        say("The checks passed. Nothing was trained or written.")
        return None

    run.write_config(OmegaConf.to_yaml(without_secrets(config)))
    if not continues:
        prompt_format.save(run.path)
    for problems, file in ((questions.train, run.train_data), (questions.val, run.val_data)):
        with replacing(file) as partial:
            pyarrow.parquet.write_table(problems.table, partial)
    datasets = users_datasets or Datasets.of_run(config, model, run)
    return Prepared(datasets.narrowed_to(questions), prompt_format, savings)


def _is_complete(config: DictConfig, run: RunFolder, steps: int, say: Callable[[str], None]) -> bool:
    saved, finished = run.checkpoints.latest, run.read_manifest()["finished_step"] or 0
    if max(saved, finished) >= steps:
        say(f"This run has already reached step {max(saved, finished)}. Raise steps to continue it.")
        return True
    if finished > saved:
        raise MathforgeError(f"{run.path} ended at step {finished} with no checkpoint there. Choose another run_dir.")
    if saved and not can_continue(config):
        raise MathforgeError(
            f"{run.path} cannot be continued: its checkpoint.save_contents or load_contents lacks one of model, "
            "optimizer and extra. Export it, and train that model in another run_dir."
        )
    say(f"Continuing from step {saved}." if saved else "Starting again: the last attempt reached no checkpoint.")
    return False
