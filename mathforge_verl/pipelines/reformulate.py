"""MQR: rewrites questions to be harder and keep their answers. docs/reformulation.md describes it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mathforge_verl.data.problems import Problems
from mathforge_verl.data.prompt_format import INSTRUCTION, Messages, with_instruction
from mathforge_verl.data.reader import read_problems
from mathforge_verl.data.tables import as_text, fields_of
from mathforge_verl.errors import MathforgeError
from mathforge_verl.pipelines import rewrite_checks as checks
from mathforge_verl.pipelines.asking import Asker, Asking, digest, open_asker, price_of
from mathforge_verl.pipelines.models import ModelChoice
from mathforge_verl.pipelines.outputs import Outputs
from mathforge_verl.pipelines.questions import Question, as_prompt, drawn_rows, golds_of
from mathforge_verl.pipelines.rewrite_checks import Rejection
from mathforge_verl.pipelines.rewrites import Rewrite, with_rewrites
from mathforge_verl.pipelines.run_history import recent_results
from mathforge_verl.pipelines.solving import Task, attempts
from mathforge_verl.pipelines.templates import fill, load_template
from mathforge_verl.runs import RunFolder
from mathforge_verl.storage import locked

ASPECTS = ("background", "term", "subproblem")
FAILED = "request-failed"

_JUDGES = ("judge", "judge_subproblem")
_FEWEST_RESPONSES_TO_MASTER = 4
# For estimates.
_CHARACTERS_A_TOKEN, _TOKENS_A_WORD, _JUDGEMENT_TOKENS, _SOLUTION_TOKENS = 3.5, 1.3, 300, 1000


@dataclass(frozen=True)
class Plan:
    inputs: Sequence[str]
    out: Path
    rewriter: ModelChoice
    judge: ModelChoice | None  # None leaves rewrites unjudged
    solver: ModelChoice | None = None  # None solves none
    solve_attempts: int = 4
    aspects: Sequence[str] = ASPECTS
    prompts: Path | None = None  # a folder of replacements
    instruction: str | None = None  # one in the prompts that would not be recognised
    max_added_words: int = 100
    check_rules: bool = True
    keep_difficulty: bool = False
    run: RunFolder | None = None
    mastered: float = 0.9
    limit: int | None = None
    overwrite: bool = False
    asking: Asking = field(default_factory=Asking)


def reformulate(plan: Plan) -> dict[str, Any]:
    """Returns the summary, which is also written to OUT.report."""
    outputs = Outputs(plan.out, has_rejects=True)
    outputs.check(plan.inputs, plan.run, plan.overwrite)
    templates = _templates(plan.prompts)
    problems = read_problems(plan.inputs)
    rewrites, notes = _wanted(plan, problems)
    fixed: dict[str, dict[str, Any]] = {
        "rewriter": {f"{name} prompt": digest(templates[name]) for name in ASPECTS}
        | {"max_added_words": plan.max_added_words},
        "judge": {f"{name} prompt": digest(templates[name]) for name in _JUDGES},
    }
    with locked(outputs.work), ExitStack() as stack:
        # All are opened first, so that a mistake in the judge's settings costs no rewrite.
        askers = {
            role: stack.enter_context(open_asker(choice, outputs.work / f"{role}.jsonl", plan.asking, fixed.get(role)))
            for role, choice in _roles(plan).items()
        }
        _rewrite(plan, problems, rewrites, askers["rewriter"], templates)
        askers["rewriter"].generator.release()
        if judge := askers.get("judge"):
            _judge(_standing(rewrites), judge, templates)
            judge.generator.release()
        if solver := askers.get("solver"):
            _solve(_standing(rewrites), solver, plan.solve_attempts)
        models = {role: asker.record() for role, asker in askers.items()}
        notes += (note for asker in askers.values() for note in asker.notes)

    table = with_rewrites(problems, _standing(rewrites), plan.rewriter.model, plan.keep_difficulty)
    summary = {
        "questions": len({rewrite.row for rewrite in rewrites}),
        **_tally(rewrites),
        "aspects": {name: _tally([each for each in rewrites if each.aspect == name]) for name in plan.aspects},
        "models": models,
        "written": {str(plan.out): len(table)},
        "rejects": str(outputs.files["rejects"]),
        "notes": notes,
    }
    outputs.write(table, summary, [rewrite.record() for rewrite in rewrites if rewrite.rejection])
    return summary


def estimate(plan: Plan) -> dict[str, Any]:
    """Requests and tokens if every rewrite passes every check. It opens no model and writes nothing."""
    templates = _templates(plan.prompts)
    rewrites, notes = _wanted(plan, read_problems(plan.inputs))

    def tokens(prompts: Sequence[Messages]) -> float:
        return sum(len(prompt[0]["content"]) for prompt in prompts) / _CHARACTERS_A_TOKEN

    size = len(rewrites)
    added = size * plan.max_added_words * _TOKENS_A_WORD
    rewritten = tokens([as_prompt(each.question.text) for each in rewrites]) + added
    for each in rewrites:
        each.text = each.question.text
    solves = size * plan.solve_attempts
    guesses = {
        "rewriter": (size, tokens([_rewriting_prompt(plan, each, templates) for each in rewrites]), rewritten),
        "judge": (size, tokens([_judging_prompt(e, templates) for e in rewrites]) + added, size * _JUDGEMENT_TOKENS),
        "solver": (solves, rewritten * plan.solve_attempts, solves * _SOLUTION_TOKENS),
    }
    costs = {}
    for role, choice in _roles(plan).items():
        requests, prompt_tokens, reply_tokens = map(round, guesses[role])
        most = requests * choice.decoding.max_tokens
        costs[role] = {
            "requests": requests,
            "prompt_tokens": prompt_tokens,
            "reply_tokens": min(reply_tokens, most),
            "most_reply_tokens": most,
            "price": price_of(prompt_tokens, min(reply_tokens, most), choice.prices),
            "most_price": price_of(prompt_tokens, most, choice.prices),
        }
    return {"questions": len({rewrite.row for rewrite in rewrites}), "estimate": costs, "notes": notes}


def _roles(plan: Plan) -> dict[str, ModelChoice]:
    roles = {"rewriter": plan.rewriter, "judge": plan.judge, "solver": plan.solver}
    return {role: choice for role, choice in roles.items() if choice}


def _templates(folder: Path | None) -> dict[str, str]:
    fields = dict.fromkeys(ASPECTS, ("question",)) | dict.fromkeys(_JUDGES, ("question", "rewrite"))
    own = {file.stem: file for file in folder.glob("*.txt")} if folder else {}
    if folder and (not own or not set(own) <= {*fields, "rate"}):
        raise MathforgeError(
            f"{folder} must hold some of {', '.join(f'{name}.txt' for name in fields)} and no other .txt file, "
            f"but holds {sorted(file.name for file in own.values()) or 'none'}."
        )
    return {name: load_template(name, needed, own.get(name)) for name, needed in fields.items()}


def _wanted(plan: Plan, problems: Problems) -> tuple[list[Rewrite], list[str]]:
    notes, info = list(problems.notes), fields_of(problems.table["extra_info"])
    if plan.run:
        history = recent_results(plan.run, problems)
        solve_rates = history.right / np.maximum(history.responses, 1)
        chosen = (history.responses >= _FEWEST_RESPONSES_TO_MASTER) & (solve_rates >= plan.mastered)
        notes += [*history.notes, f"{chosen.sum():,} of them are mastered: at least {plan.mastered:.0%} right lately."]
    else:
        originals = as_text(info["original_id"]).to_pylist() if "original_id" in info else [""] * len(problems)
        chosen = np.array([not original for original in originals])
        if not chosen.all():
            notes.append(f"{(~chosen).sum():,} rows are rewrites already, and are kept as they are.")
    if not chosen.any():
        raise MathforgeError(f"There is no question to rewrite. {' '.join(notes)}")

    ids, prompts, golds = problems.ids, problems.prompts, golds_of(problems)
    rows, taken, rewrites = np.flatnonzero(chosen).tolist(), set(ids), []
    for row in (rows[place] for place in drawn_rows([ids[row] for row in rows], plan.limit or len(rows))):
        question = Question.of(prompts[row], plan.instruction)
        for aspect in dict.fromkeys(plan.aspects):
            names = (f"{ids[row]}/{aspect}{f'-{number}' if number > 1 else ''}" for number in count(1))
            name = next(name for name in names if name not in taken)
            rewrites.append(Rewrite(name, aspect, row, ids[row], question, golds[row]))
    return rewrites, notes


def _standing(rewrites: Sequence[Rewrite]) -> list[Rewrite]:
    return [rewrite for rewrite in rewrites if not rewrite.rejection]


def _rewriting_prompt(plan: Plan, rewrite: Rewrite, templates: dict[str, str]) -> Messages:
    return fill(templates[rewrite.aspect], question=rewrite.question.text, max_added_words=plan.max_added_words)


def _judging_prompt(rewrite: Rewrite, templates: dict[str, str]) -> Messages:
    template = templates["judge_subproblem" if rewrite.aspect == "subproblem" else "judge"]
    return fill(template, question=rewrite.question.text, rewrite=rewrite.text)


def _rewrite(plan: Plan, problems: Problems, rewrites: list[Rewrite], asker: Asker, templates: dict[str, str]) -> None:
    replies = asker.ask("Rewrites", [(each.id, _rewriting_prompt(plan, each, templates)) for each in rewrites])
    texts = (Question.of(prompt, plan.instruction).text for prompt in problems.prompts)
    seen = dict(zip(map(checks.bare, texts), problems.ids, strict=True))
    for rewrite, reply in zip(rewrites, replies, strict=True):
        if reply is None:
            rewrite.rejection = Rejection(FAILED)
            continue
        rewrite.text = checks.rewrite_in(reply)
        rewrite.rejection = checks.is_unusable(reply, rewrite.text)
        if rewrite.rejection or not plan.check_rules:
            continue
        question = rewrite.question.text
        rewrite.rejection = checks.breaks_a_rule(rewrite.text, question, rewrite.gold, plan.max_added_words)
        if not rewrite.rejection and (first := seen.setdefault(checks.bare(rewrite.text), rewrite.id)) != rewrite.id:
            rewrite.rejection = Rejection("duplicate", f"of {first}")


def _judge(rewrites: list[Rewrite], asker: Asker, templates: dict[str, str]) -> None:
    replies = asker.ask("Judgements", [(each.id, _judging_prompt(each, templates)) for each in rewrites])
    for rewrite, reply in zip(rewrites, replies, strict=True):
        rewrite.judgement = reply.text if reply else None
        texts, is_subproblem = (rewrite.text, rewrite.question.text), rewrite.aspect == "subproblem"
        rewrite.rejection = checks.judged(reply, *texts, is_subproblem) if reply else Rejection(FAILED)


def _solve(rewrites: list[Rewrite], asker: Asker, most: int) -> None:
    """A rewrite is attempted again only while it is unsolved."""
    tasks = [Task(each.id, with_instruction(as_prompt(each.text), INSTRUCTION), each.gold) for each in rewrites]
    unsolved, tries = set(range(len(tasks))), Counter[int]()
    for sample in range(most):
        draws = [(task, sample) for task in sorted(unsolved)]
        for attempt in attempts(asker, f"Solving, attempt {sample + 1}", tasks, draws, last_number=False):
            tries[attempt.task] += 1
            if attempt.verdict.correct:
                unsolved.remove(attempt.task)
    for task in unsolved:
        rewrites[task].rejection = Rejection("unsolved" if tries[task] == most else FAILED)


def _tally(rewrites: Sequence[Rewrite]) -> dict[str, Any]:
    """A failed request says nothing about a rewrite, so it is not in the rate."""
    reasons = Counter(rewrite.rejection.reason for rewrite in rewrites if rewrite.rejection)
    accepted, decided = len(_standing(rewrites)), len(rewrites) - reasons[FAILED]
    return {
        "rewrites": len(rewrites),
        "accepted": accepted,
        "acceptance_rate": accepted / decided if decided else None,
        "rejected": dict(reasons.most_common()),
    }
