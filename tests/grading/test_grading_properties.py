"""Seeded properties of gold answers. Set GRADING_ALL_GOLDS=1 to check every shared answer instead of a sample."""

import json
import os
import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow.parquet
import pytest

from mathforge_verl.grading import Reason, grade
from mathforge_verl.grading.grader import LONGEST_ANSWER

SHARED = Path(__file__).parents[3] / "shared" / "data"
FILES = [
    Path(__file__).parent / "kinds.jsonl",
    *sorted(path for path in SHARED.glob("*/*") if path.suffix in (".jsonl", ".parquet") and path.stem != "kinds"),
]
SAMPLE = None if os.environ.get("GRADING_ALL_GOLDS") else 40

RESPELLINGS: dict[str, Callable[[str], str]] = {
    "padding": lambda text: rf"\, {text} \;",
    "display style": lambda text: rf"\displaystyle {text}",
    "dfrac": lambda text: text.replace(r"\frac", r"\dfrac"),
    "sized brackets": lambda text: re.sub(r"(?<!left)(?<!\\)\(([^()\[\]]*)(?<!right)\)", r"\\left(\1\\right)", text),
    "spaced signs": lambda text: re.sub(r"(?<![\d.][eE])(?<![\^_\\<>])([+=])", r" \1 ", text),
    "times": lambda text: re.sub(r"\\cdot\b", r"\\times", text),
    "braced exponents": lambda text: re.sub(r"\^(\d)(?![\d.])", r"^{\1}", text),
    "unicode": lambda text: re.sub(r"\\pi\b", "π", text).replace(r"\infty", "∞"),
    "decimal point": lambda text: re.sub(r"^(-?\d+)$", r"\1.0", text),
    "digit groups": lambda text: f"{int(text):,}" if re.fullmatch(r"-?\d+", text) else text,
    "slash": lambda text: re.sub(r"^(-?)\\frac\{(\d+)\}\{(\d+)\}$", r"\1\2/\3", text),
    # No rule of spelling undoes this one, so it is sympy that has to agree.
    "times one": lambda text: rf"1 \cdot ({text})" if is_arithmetic(text) else text,
}


def is_arithmetic(text: str) -> bool:
    return bool(
        re.fullmatch(r"(?:\\(?:frac|sqrt|pi)|[\d+{}^ -])*\\(?:frac|sqrt|pi)(?:\\(?:frac|sqrt|pi)|[\d+{}^ -])*", text)
    )


def gold_of(row: dict) -> str | None:
    if "reward_model" in row:
        truth = row["reward_model"]["ground_truth"]
        return truth if isinstance(truth, str) else grade(truth["solution"], "0").answer
    if "final_answer" in row:
        return row["final_answer"][0]
    for key in ("gold", "answer"):
        if key in row:
            return str(row[key]).rpartition("####")[2]
    return grade(row["solution"], "0").answer


def golds(path: Path) -> Iterator[str]:
    if path.suffix == ".parquet":
        rows = pyarrow.parquet.read_table(path, columns=["reward_model"]).to_pylist()
    else:
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    random.Random(0).shuffle(rows)
    for gold in dict.fromkeys(map(gold_of, rows[:SAMPLE])):
        gold = (gold or "").strip(" \n")
        if len(gold) > LONGEST_ANSWER - 100:
            continue
        # Some golds cannot be boxed: their braces do not balance, or they begin with a tab that was once `\t`.
        if grade(boxed(gold), "0").answer == gold and grade("", gold).reason is not Reason.UNUSABLE_GOLD:
            yield gold


def boxed(answer: str) -> str:
    return rf"Hence $\boxed{{{answer}}}$."


def with_a_digit_changed(gold: str, generator: random.Random) -> str | None:
    # Digits that need not matter: in a name, the working, a unit's power, a rounding, an option's text, a power of -1.
    if re.search(r"\(-1\)\^|^(?:\\text\{)?\(?[A-E][.)]", gold):
        return None
    value = re.split(r"\\approx|≈", gold)[0]
    start = max(value.rfind("="), gold.rfind(r"\boxed"), 0)
    ignored = [match.span() for match in re.finditer(r"_\{[^{}]*\}|_\d|(?:[a-z]{2}|[ {]m)\}?\^\{?-?\d", value)]
    places = [
        match.start()
        for match in re.finditer("[0-9]", value)
        if match.start() >= start and not any(low <= match.start() < high for low, high in ignored)
    ]
    if not places:
        return None
    place = generator.choice(places)
    return gold[:place] + generator.choice("23456789".replace(gold[place], "")) + gold[place + 1 :]


@pytest.fixture(scope="module", params=FILES, ids=lambda path: path.stem)
def answers(request: pytest.FixtureRequest) -> list[str]:
    found = list(golds(request.param))
    assert found
    return found


def test_a_gold_equals_itself_however_it_is_spelt(answers: list[str]) -> None:
    spellings = {(gold, respell(gold)) for gold in answers for respell in (str, *RESPELLINGS.values())}
    assert [(gold, answer) for gold, answer in sorted(spellings) if not grade(boxed(answer), gold).correct] == []


def test_a_changed_digit_is_wrong(answers: list[str]) -> None:
    changed = [(gold, with_a_digit_changed(gold, random.Random(gold))) for gold in answers]
    reasons = [(gold, answer, grade(boxed(answer), gold).reason) for gold, answer in changed if answer]
    assert [case for case in reasons if case[2] is not Reason.WRONG] == []
