"""Measures a model on benchmarks. docs/evaluation.md describes it."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mathforge_verl.data.benchmarks import Benchmark
from mathforge_verl.data.prompt_format import INSTRUCTION, with_instruction
from mathforge_verl.data.writer import check_outputs
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.interface import Decoding, Generator
from mathforge_verl.pipelines.asking import Asker, Asking, digest, open_asker
from mathforge_verl.pipelines.eval_results import RESPONSES, RESULTS, Response, save_results
from mathforge_verl.pipelines.models import ModelChoice
from mathforge_verl.pipelines.questions import golds_of, limited, says_how_to_answer
from mathforge_verl.pipelines.solving import Task, attempts
from mathforge_verl.storage import locked, read_state

PAPERS_DECODING = Decoding(max_tokens=4096, temperature=0.6, top_p=0.95)
FOLDER = "evals"

_JOURNAL = "replies.jsonl"


def evaluate(
    benchmarks: Sequence[Benchmark],
    choice: ModelChoice,
    asking: Asking | None = None,
    *,
    out: Path | None = None,
    samples: int | None = None,
    limit: int | None = None,
    last_number: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns what it saves as results.json."""
    choice, asking = choice.pinned(), asking or Asking()
    if not choice.decoding.temperature:
        if (samples or 1) > 1:
            raise MathforgeError("At temperature 0 all samples of a question are one. Leave --samples out.")
        samples = 1
    sizes = {each.name: len(each.problems) for each in benchmarks}
    benchmarks = [
        replace(each, problems=limited(each.problems, limit), samples=samples or each.samples) for each in benchmarks
    ]
    about = {
        each.name: {
            "source": each.source,
            "questions_digest": digest(each.problems.ids, each.problems.prompts, golds_of(each.problems)),
            "questions_in_source": sizes[each.name],
            "samples": each.samples,
        }
        for each in benchmarks
    }
    asked = [(name, each["questions_digest"], each["samples"]) for name, each in about.items()]
    evaluation = digest(asked, _identity(choice), asking.seed, last_number)
    folder = out or _default_folder(choice, evaluation)
    _check_folder(folder, benchmarks, evaluation, overwrite)

    with locked(folder), open_asker(choice, folder / _JOURNAL, asking) as asker:
        tasks = [_tasks(each, asker.generator) for each in benchmarks]
        responses = _responses(benchmarks, tasks, asker, last_number)
        notes = [note for each in benchmarks for note in each.problems.notes]
        notes += (
            f"No prompt of {each.name} says how to mark the answer. `mathforge prepare` or --instruction adds that."
            for each, its_tasks in zip(benchmarks, tasks, strict=True)
            if not any(says_how_to_answer(task.prompt) for task in its_tasks)
        )
        facts = {"evaluation": evaluation, "folder": str(folder), **asker.record(), "last_number": last_number}
        return save_results(folder, facts | {"notes": [*notes, *asker.notes], "benchmarks": about}, responses)


def _identity(choice: ModelChoice) -> list[Any]:
    """Known before the model is opened. The journal compares the rest."""
    model = {key: value for key, value in choice.record().items() if key != "name" or choice.endpoint}
    endpoint, devices = choice.endpoint, choice.devices
    place = (
        [endpoint.url, endpoint.options, bool(endpoint.thinking_open)]
        if endpoint
        else [devices.hardware, devices.engine, devices.dtype]
    )
    return [model, place, asdict(choice.decoding), asdict(choice.prompting)]


def _default_folder(choice: ModelChoice, evaluation: str) -> Path:
    """The same for a command that would resume, and otherwise not."""
    if run := choice.run:
        return run.path / FOLDER / f"step_{choice.step}-{evaluation[:8]}"
    return Path(FOLDER, f"{re.sub(r'[^A-Za-z0-9_.-]', '_', Path(choice.model).name)}-{evaluation[:8]}")


def _check_folder(folder: Path, benchmarks: Sequence[Benchmark], evaluation: str, overwrite: bool) -> None:
    files = [folder / name for name in (RESULTS, RESPONSES, _JOURNAL)]
    check_outputs(files, [each.source for each in benchmarks], overwrite=True)
    results, responses, journal = files
    is_ours = journal.exists() and (not results.exists() or read_state(results).get("evaluation") == evaluation)
    if (results.exists() or responses.exists()) and not is_ours and not overwrite:
        raise MathforgeError(f"{folder} holds the results of another evaluation. Choose another --out, or --overwrite.")


def _tasks(benchmark: Benchmark, generator: Generator) -> list[Task]:
    problems = benchmark.problems
    prompts = [generator.dress(prompt) for prompt in problems.prompts]
    if benchmark.is_papers and generator.settings["instruction"] is None:
        prompts = [with_instruction(each, INSTRUCTION) for each in prompts]
    return list(map(Task, problems.ids, prompts, golds_of(problems)))


def _responses(
    benchmarks: Sequence[Benchmark], tasks: Sequence[list[Task]], asker: Asker, last_number: bool
) -> list[Response]:
    """All benchmarks go to the model together, so that a small one leaves no device idle."""
    owners = [benchmark for benchmark, its_tasks in zip(benchmarks, tasks, strict=True) for _ in its_tasks]
    every = [task for its_tasks in tasks for task in its_tasks]
    draws = [(task, sample) for task, owner in enumerate(owners) for sample in range(owner.samples)]
    responses = []
    for attempt in attempts(asker, "Responses", every, draws, last_number):
        task, reply = every[attempt.task], attempt.reply
        place = owners[attempt.task].name, task.id, attempt.sample, task.gold
        response = Response(*place, reply.text, reply.tokens, reply.truncated, reply.thinking_open)
        responses.append(response.graded(attempt.verdict))
    return responses
