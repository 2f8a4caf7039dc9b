"""Finds each problem's gold answer, as text, and the ones that nothing can be graded against."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mathforge_verl.data.columns import ANSWERS, SOLUTION, choose_with, find, named, plain
from mathforge_verl.data.findings import SEVERAL_BOXES, UNUSABLE_GOLD, Finding, listed, quoted
from mathforge_verl.data.tables import MISSING_VALUE, as_text, is_list, is_number, is_text, values
from mathforge_verl.errors import MathforgeError
from mathforge_verl.grading import Reason, grade
from mathforge_verl.grading.extraction import find_answers

GROUND_TRUTH = "reward_model.ground_truth"

_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-zA-Z])")
_AFTER_HASHES = re.compile(r"(?:^|\s)####[ \t]*([^\n#][^\n]*)$")
_MARKED = r"\\boxed|\\fbox|####"
_WORDS = r"(^|\s)[A-Za-z]{2,} [A-Za-z]{2,}|\S\s*\n\s*\S"
_SENTENCES = r"(?s)(\s[A-Za-z]{2,}\b.*){15}"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"

# What other programs leave where an answer was. The grader would take each for an answer that no response matches.
_DAMAGE = {
    MISSING_VALUE: "stands for a missing value",
    rf"(?i)^(\d\d?-{_MONTH}|{_MONTH}-\d\d?)$": "is a fraction that a spreadsheet turned into a date",
}


@dataclass(frozen=True)
class Gold:
    name: str  # of the column that gave it
    texts: pa.ChunkedArray  # empty where there is none
    rule: str | None = None  # how they were cut out of that column, if they were
    findings: tuple[Finding, ...] = ()


def find_gold(table: pa.Table, name: str | None) -> Gold | None:
    """veRL's column, or else an answer column, or else a worked solution."""
    if name:
        return _gold_in(*named(table, name))
    for spelling, column in find(table, [GROUND_TRUTH]).items():
        return Gold(spelling, as_text(column)) if is_scalar(column.type) else _gold_in(spelling, column)
    return _gold_among(table, "")


def is_scalar(kind: pa.DataType) -> bool:
    return is_text(kind) or is_number(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind)


def _gold_among(table: pa.Table, prefix: str) -> Gold | None:
    empty: list[Gold] = []
    # `target` comes last: in public copies of MATH it is damaged where the solution is not.
    for names in (ANSWERS, [SOLUTION], ["target"]):
        golds = [_gold_in(prefix + name, column) for name, column in find(table, names).items()]
        filled = [gold for gold in golds if gold.findings or pc.any(pc.not_equal(gold.texts, "")).as_py()]
        if any(not gold.texts.equals(filled[0].texts) for gold in filled[1:]):
            raise MathforgeError(
                f"the columns {listed(gold.name for gold in filled)} give different answers. "
                + choose_with("--gold-key")
            )
        if filled:
            return filled[0]
        empty += golds
    return empty[0] if empty else None


def _gold_in(name: str, column: pa.ChunkedArray) -> Gold:
    if pa.types.is_struct(column.type):
        if gold := _gold_among(pa.table(column.flatten(), names=column.type.names), f"{name}."):
            return gold
    elif is_list(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        # Several items may be the parts of one answer or other ways to write it.
        only = pc.list_element(pc.if_else(lengths == 1, column, None), 0)
        several = [
            Finding(int(row), UNUSABLE_GOLD, f"{quoted(name)} lists {lengths[row]} answers")
            for row in np.flatnonzero(lengths > 1)
        ]
        gold = _gold_in(name, only)
        return Gold(name, gold.texts, gold.rule or "the one item", (*gold.findings, *several))
    elif is_scalar(column.type):
        # Solutions are most of a file, and trimming would copy them.
        return _final_answers(name, column if column.type in (pa.string(), pa.large_string()) else as_text(column))
    raise MathforgeError(
        f"{quoted(name)} must be text or a number, but is {quoted(str(column.type))}. {choose_with('--gold-key')}"
    )


def _final_answers(name: str, texts: pa.ChunkedArray) -> Gold:
    is_marked = _matches(texts, _MARKED)
    # The more a column looks like worked solutions, the less it takes for an unmarked text to be one too.
    is_solution = plain(name.rpartition(".")[2]) == SOLUTION
    is_worked = is_marked | _matches(
        texts, r"\S\s+\S" if is_marked.mean() > 0.5 else _WORDS if is_solution else _SENTENCES
    )
    if not is_worked.any():
        return Gold(name, as_text(texts))
    answers, findings, rules = [], [], set()
    for row, value in enumerate(values(texts)):
        text = (value or "").strip()
        if not is_worked[row]:
            answers.append(text)
            continue
        answer = ""
        if "####" in text and (hashes := _AFTER_HASHES.search(text)):
            text = answer = hashes[1]
            rules.add("the text after ####")
        if boxes := _boxes(text):
            answer = boxes[-1]
            rules.add("the last box")
            if answer and len(set(boxes) - {""}) > 1:
                findings.append(Finding(row, SEVERAL_BOXES, listed(boxes)))
        if not answer:
            cause = "its last box is empty or unclosed" if boxes else "it is a worked solution with no box or ####"
            findings.append(Finding(row, UNUSABLE_GOLD, cause))
        answers.append(answer)
    return Gold(name, pa.chunked_array([answers], pa.string()), " or ".join(sorted(rules)) or None, tuple(findings))


def _boxes(text: str) -> list[str]:
    """What each box holds, as the grader reads it. Cutting at every box keeps it from joining those of a sentence."""
    found = []
    for rest in _BOX.split(text)[1:]:
        answers = find_answers(rf"\boxed{rest}", last_number=False, truncated=False, thinking_open=False)
        # After an empty box, the grader looks for an answer in the words that follow.
        found.append(answers[0] if answers and rest.lstrip().removeprefix("{").lstrip().startswith(answers[0]) else "")
    return found


def unusable(gold: Gold) -> list[Finding]:
    """The findings of `gold`, and one for each other answer that no response could match."""
    # Whether the grader can use an answer does not depend on its digits, and few shapes are left without them.
    shapes = pc.replace_substring_regex(gold.texts, r"\d+", "1")
    refused = [shape for shape in pc.unique(shapes).to_pylist() if grade("", shape).reason is Reason.UNUSABLE_GOLD]
    causes = {"holds no answer": pc.is_in(shapes, pa.array(refused, pa.string())).to_numpy()}
    causes |= {cause: _matches(gold.texts, pattern) for pattern, cause in _DAMAGE.items()}
    findings = {
        int(row): Finding(int(row), UNUSABLE_GOLD, f"{quoted(gold.texts[row].as_py())} {cause}")
        for cause, rows in causes.items()
        for row in np.flatnonzero(rows)
    }
    explained = {finding.position for finding in gold.findings if finding.kind == UNUSABLE_GOLD}
    return sorted([*gold.findings, *(finding for row, finding in findings.items() if row not in explained)])


def _matches(texts: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy()
