"""Finds the answer, settles it in this process where that is exact, and asks a worker otherwise."""

import re
from functools import lru_cache
from numbers import Real

from mathforge_verl.errors import MathforgeError
from mathforge_verl.grading.comparison import Comparison, NeedsAlgebra, NoAlgebra
from mathforge_verl.grading.extraction import find_answers
from mathforge_verl.grading.pool import POOL, NoVerdict
from mathforge_verl.grading.spelling import respell
from mathforge_verl.grading.verdict import Reason, Verdict

# Bounds the work done in the calling process, where no deadline can interrupt it.
LONGEST_ANSWER = 1000
# GSM8K and MATH give a whole solution where other data sets give the answer.
_WORKED_SOLUTION = re.compile(r"####|\\boxed|\\fbox")


def grade(
    response: str,
    gold: str | float | None,
    *,
    last_number: bool = False,
    truncated: bool = False,
    thinking_open: bool = False,
) -> Verdict:
    """Grades one response. Safe to call from any thread.

    Args:
        last_number: where a finished response neither boxes nor announces an answer, read its last number.
        truncated: generation stopped at the length limit.
        thinking_open: the prompt opened `<think>`; see `opens_thinking`.
    """
    answers = find_answers(response, last_number=last_number, truncated=truncated, thinking_open=thinking_open)
    answer = ", ".join(answers) or None
    gold = _gold_text(gold)
    if not _is_usable(gold):
        return Verdict(Reason.UNUSABLE_GOLD, answer)
    if answer is None:
        return Verdict(Reason.NO_ANSWER, None)
    try:
        if max(len(answer), len(gold)) > LONGEST_ANSWER:
            correct = answer.split() == gold.split()
        else:
            # Boxes that spell one value in several ways are no hedge.
            correct = _matches(answer, gold) or all(_matches(each, gold) for each in answers)
    except NoVerdict as failure:
        return Verdict(failure.reason, answer)
    return Verdict(Reason.CORRECT if correct else Reason.WRONG, answer)


def _gold_text(gold: object) -> str:
    if isinstance(gold, str):
        return _final_answer_of(gold) if _WORKED_SOLUTION.search(gold) else gold
    if gold is None or (isinstance(gold, Real) and gold != gold):  # A missing value in a table is None or NaN.
        return ""
    if isinstance(gold, Real):
        return str(gold)
    raise MathforgeError(f"A gold answer must be text or a number, not a {type(gold).__name__}: {gold!r:.80}")


def _final_answer_of(solution: str) -> str:
    return ", ".join(find_answers(solution, last_number=False, truncated=False, thinking_open=False))


@lru_cache(maxsize=2**14)
def _is_usable(gold: str) -> bool:
    return bool(respell(gold[:LONGEST_ANSWER]).strip("?.,;:{} "))


@lru_cache(maxsize=2**16)
def _matches(answer: str, gold: str) -> bool:
    """A failure is raised, so it is never cached."""
    try:
        return Comparison(NoAlgebra()).matches(answer, gold)
    except NeedsAlgebra:
        return POOL.matches(answer, gold)
    except (ArithmeticError, RecursionError, ValueError):  # One odd answer must not end a training run.
        raise NoVerdict(Reason.ERROR) from None
