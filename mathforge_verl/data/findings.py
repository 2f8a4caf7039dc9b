"""What is wrong or doubtful about a row."""

from collections.abc import Iterable
from typing import NamedTuple

NO_QUESTION = "no-question"
UNUSABLE_GOLD = "unusable-gold"
SEVERAL_BOXES = "several-boxes"
DUPLICATE = "duplicate"
CONFLICT = "conflict"
OVER_LONG = "over-long"
OVERLAP = "overlap"

# Each completes "3 rows have ...".
DESCRIPTIONS = {
    NO_QUESTION: "no question",
    UNUSABLE_GOLD: "no usable gold answer",
    SEVERAL_BOXES: "a solution with different boxes, of which the last is taken",
    DUPLICATE: "the question and gold answer of an earlier row",
    CONFLICT: "a question that another row answers differently",
    OVER_LONG: "an over-long prompt",
    OVERLAP: "a benchmark's question, or one much like it",
}
UNUSABLE = (NO_QUESTION, UNUSABLE_GOLD)
DROPPABLE = tuple(kind for kind in DESCRIPTIONS if kind not in UNUSABLE)


class Finding(NamedTuple):
    position: int  # in the table, from 0
    kind: str
    detail: str


def describe(kind: str, count: int) -> str:
    return f"{count:,} {'row has' if count == 1 else 'rows have'} {DESCRIPTIONS[kind]}"


def printable(text: str) -> str:
    """Spells out control characters, which would otherwise drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def quoted(text: str, limit: int = 60) -> str:
    return f"'{printable(text[:limit])}{'...' if len(text) > limit else ''}'"


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))
