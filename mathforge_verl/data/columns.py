"""Which column holds what: the usual names, and the user's own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from mathforge_verl.data.findings import listed, quoted
from mathforge_verl.data.tables import fields_of
from mathforge_verl.errors import MathforgeError

QUESTIONS = ("prompt", "problem", "question")
ANSWERS = ("answer", "final_answer", "expected_answer", "ground_truth", "gold", "gold_answer")
SOLUTION = "solution"


@dataclass(frozen=True)
class Columns:
    """None looks for the usual names. `a.b` names the field `b` inside the column `a`."""

    question: str | None = None
    gold: str | None = None
    id: str | None = None
    original_id: str | None = None
    difficulty: str | None = None
    decimal_mark: str | None = None  # of the answers in a CSV or TSV file
    exact: str | None = None  # a column whose values must not become text

    @property
    def gold_names(self) -> tuple[str, ...]:
        return (self.gold,) if self.gold else (*ANSWERS, SOLUTION)


def plain(name: str) -> str:
    """`Final Answer`, `finalAnswer` and `final_answer` are one name."""
    return re.sub(r"[\s_-]", "", name).casefold()


def find(table: pa.Table, names: Iterable[str]) -> dict[str, pa.ChunkedArray]:
    """The columns that have one of these names, under the file's own spelling."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return {spelling: column for name in names for spelling, column in _matches(columns, name).items()}


def _matches(columns: dict[str, pa.ChunkedArray], name: str) -> dict[str, pa.ChunkedArray]:
    found = {spelling: column for spelling, column in columns.items() if plain(spelling) == plain(name)}
    outer, _, inner = name.partition(".")
    if found or not inner:
        return found
    return {
        f"{spelling}.{field}": value
        for spelling, column in _matches(columns, outer).items()
        for field, value in _matches(fields_of(column), inner).items()
    }


def named(table: pa.Table, name: str) -> tuple[str, pa.ChunkedArray]:
    """The one column that the user means by `name`."""
    found = find(table, [name])
    if name not in found and len(found) != 1:
        raise MathforgeError(
            f"there is no single column {quoted(name)}. Its columns are: {listed(table.column_names)}."
        )
    return (name, found[name]) if name in found else found.popitem()


def choose_with(flag: str) -> str:
    return f"Name the right one with `mathforge prepare {flag}`."
