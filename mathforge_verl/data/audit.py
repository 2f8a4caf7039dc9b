"""Checks that compare a row with other rows, with a benchmark or with a length limit."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mathforge_verl.data.findings import CONFLICT, DUPLICATE, OVER_LONG, OVERLAP, Finding, printable, quoted
from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.data.questions import first_with_same, instructed, numbered, prompt_texts, questions
from mathforge_verl.data.reader import Reading
from mathforge_verl.data.tables import as_text, pieces, values
from mathforge_verl.grading.grader import LONGEST_ANSWER
from mathforge_verl.grading.spelling import respell

_PHRASE_WORDS = 5
_OVERLAP_SHARE = 0.8
# In a shorter question, one changed sign or word makes another problem.
_FEWEST_PHRASES = 10
_PUNCTUATION_TO_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_DRAWING = re.compile(rb"(?s)\[asy\].*?(?:\[/asy\]|$)")  # Different questions share long ones.

# For the tokens that a tokenizer adds where a message begins and ends.
_SPARE_TOKENS = 8


def repeats(reading: Reading, usable: NDArray[np.bool_]) -> Iterator[Finding]:
    """A later copy is a duplicate. Where copies differ in their gold, any may be wrong, so all are in conflict."""
    rows = np.flatnonzero(usable)
    golds = as_text(pc.struct_field(reading.problems.table["reward_model"], "ground_truth")).filter(usable)
    first_asked = first_with_same(reading.keys[rows])
    gold = numbered(golds)
    # Respelling is slow, and matters only where the copies of a question differ in their gold's text.
    doubtful = np.isin(first_asked, first_asked[gold != gold[first_asked]])
    respelled = pa.chunked_array(
        [[respell(text[:LONGEST_ANSWER]) for text in values(golds.filter(doubtful))]], pa.string()
    )
    gold[doubtful] = numbered(respelled)
    first_answered = first_with_same(first_asked * len(rows) + gold)
    for copy in np.flatnonzero(first_answered != np.arange(len(rows))):
        yield Finding(int(rows[copy]), DUPLICATE, f"repeats {reading.origins.place(rows[first_answered[copy]])}")
    differs = gold != gold[first_asked]
    dissenter = np.full(len(rows), -1)
    dissenter[first_asked[differs]] = np.flatnonzero(differs)
    rival = np.where(differs, first_asked, dissenter[first_asked])
    for one in np.flatnonzero(rival >= 0):
        own, other = (quoted(golds[row].as_py()) for row in (one, rival[one]))
        yield Finding(int(rows[one]), CONFLICT, f"{own}, but {reading.origins.place(rows[rival[one]])} has {other}")


def overlaps(reading: Reading, benchmarks: Sequence[Reading]) -> Iterator[Finding]:
    """The rows that ask a benchmark's question, or that hold most of its five-word phrases."""
    places = [benchmark.origins.locate(row) for benchmark in benchmarks for row in range(len(benchmark.keys))]
    same = {int(key): row for row, key in enumerate(chain.from_iterable(benchmark.keys for benchmark in benchmarks))}
    rows_with, sizes = defaultdict(list), {}
    for row, question in enumerate(
        chain.from_iterable(questions(each.problems.table["prompt"]) for each in benchmarks)
    ):
        if len(phrases := set(_phrases(question))) >= _FEWEST_PHRASES:
            sizes[row] = len(phrases)
            for phrase in phrases:
                rows_with[phrase].append(row)
    known = frozenset(rows_with)

    def place(row: int) -> str:
        name, number = places[row]
        return f"row {number} of {printable(name)}"

    asked = zip(map(int, reading.keys), questions(reading.problems.table["prompt"]), strict=True)
    for position, (key, question) in enumerate(asked):
        if key in same:
            yield Finding(position, OVERLAP, f"is {place(same[key])}")
        elif len(shared := known.intersection(_phrases(question))) >= _FEWEST_PHRASES * _OVERLAP_SHARE:
            counts = Counter(chain.from_iterable(map(rows_with.__getitem__, shared)))
            share, row = max((count / sizes[row], row) for row, count in counts.items())
            if share >= _OVERLAP_SHARE:
                yield Finding(position, OVERLAP, f"holds {share:.0%} of the phrases in {place(row)}")


def _phrases(question: bytes) -> Iterator[tuple[bytes, ...]]:
    words = _DRAWING.sub(b" ", question).translate(_PUNCTUATION_TO_SPACE).split()
    return zip(*[words[start:] for start in range(_PHRASE_WORDS)], strict=False)


def over_long(
    reading: Reading, usable: NDArray[np.bool_], instruction: str | None, model: str, limit: int
) -> Iterator[Finding]:
    """Measures the prompt as training gives it to `model`, with the instruction and the chat template."""
    prompt_format, tokenizer = PromptFormat.of_model(model)
    [template] = prompt_format.tokens(tokenizer, [[{"role": "user", "content": ""}]])
    start = 0
    for piece in pieces(reading.problems.table["prompt"]):
        # A token covers at least a byte, so most prompts are known to fit without the slow tokenizing.
        size = pc.binary_length(prompt_texts(piece, with_system=True)).fill_null(0).to_numpy()
        messages = pc.list_value_length(piece).fill_null(0).to_numpy()
        most_tokens = size + len((instruction or "").encode()) + messages * (len(template) + _SPARE_TOKENS)
        rows = np.flatnonzero((most_tokens > limit) & usable[start : start + len(piece)])
        prompts, _ = instructed(piece.take(pa.array(rows)), instruction)
        for row, tokens in zip(rows, prompt_format.tokens(tokenizer, prompts.to_pylist()), strict=True):
            if len(tokens) > limit:
                yield Finding(start + int(row), OVER_LONG, f"{len(tokens):,} tokens, over {limit:,}")
        start += len(piece)
