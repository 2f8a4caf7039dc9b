"""Reads a file of responses and their gold answers."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError
from mathforge_verl.grading.extraction import opens_thinking

# `output`, `gts` and `input` are the names in veRL's rollout and validation dumps.
RESPONSE_KEYS = ("response", "responses", "output")
GOLD_KEYS = ("gold", "gts", "ground_truth", "reward_model.ground_truth", "answer")
_PROMPT_KEYS = ("prompt", "input")
_MISSING = object()


@dataclass(frozen=True)
class Sample:
    row: int
    """Counted from 1: the line of a JSON Lines file, or the row of a Parquet file."""
    response: str
    gold: str | float | None
    truncated: bool
    thinking_open: bool
    label: bool | None


def read_samples(path: Path, response_key: str | None = None, gold_key: str | None = None) -> list[Sample]:
    """A key may be a dotted path. One left out is the usual name that the first row has."""
    samples = []
    for number, row in _rows(path):
        try:
            response_key = response_key or _only_key(row, RESPONSE_KEYS, "--response-key")
            gold_key = gold_key or _only_key(row, GOLD_KEYS, "--gold-key")
            samples += _samples(number, row, response_key, gold_key)
        except MathforgeError as error:
            raise MathforgeError(f"{path}, row {number}: {error}") from None
    if not samples:
        raise MathforgeError(f"{path} holds no responses.")
    return samples


def _rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        yield from _parquet_rows(path) if path.suffix.lower() == ".parquet" else _json_rows(path)
    except OSError as error:
        raise MathforgeError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise MathforgeError(f"{path} is not UTF-8 text. Give JSON Lines in UTF-8, or a .parquet file.") from None


def _json_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except ValueError as error:
                raise MathforgeError(
                    f"{path}, line {number} is not JSON ({getattr(error, 'msg', error)}). "
                    "Give JSON Lines, one object a line, or a .parquet file."
                ) from None
            if not isinstance(row, dict):
                raise MathforgeError(f"{path}, line {number} is not a JSON object. Give one object a line.")
            yield number, row


def _parquet_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    import pyarrow.parquet

    try:
        yield from enumerate(pyarrow.parquet.ParquetFile(path).read().to_pylist(), 1)
    except pyarrow.ArrowInvalid as error:
        raise MathforgeError(f"{path} is not a Parquet file: {error}") from None


def _samples(number: int, row: dict[str, Any], response_key: str, gold_key: str) -> list[Sample]:
    for key in (response_key, gold_key):
        if _get(row, key) is _MISSING:
            raise MathforgeError(f"there is no `{key}`. The row has: {', '.join(row)}.")
    responses, gold = _get(row, response_key), _get(row, gold_key)
    if not isinstance(responses, list):
        responses = [responses]
    if not all(isinstance(response, str) for response in responses):
        raise MathforgeError(f"`{response_key}` must be text or a list of texts, not {_get(row, response_key)!r:.80}.")
    if isinstance(gold, bool) or not isinstance(gold, str | int | float | None):
        raise MathforgeError(f"`{gold_key}` must be text or a number, not {gold!r:.80}.")
    thinking_open = _flag(row, "thinking_open")
    if thinking_open is None:
        thinking_open = any(isinstance(row.get(key), str) and opens_thinking(row[key]) for key in _PROMPT_KEYS)
    truncated, label = bool(_flag(row, "truncated")), _flag(row, "label")
    return [Sample(number, response, gold, truncated, thinking_open, label) for response in responses]


def _flag(row: dict[str, Any], key: str) -> bool | None:
    value = row.get(key)
    if value not in (None, True, False):
        raise MathforgeError(f"`{key}` must be true or false, not {value!r:.80}.")
    return None if value is None else bool(value)


def _only_key(row: dict[str, Any], usual: tuple[str, ...], option: str) -> str:
    found = [key for key in usual if _get(row, key) is not _MISSING]
    if len(found) == 1:
        return found[0]
    problem = f"it has both {' and '.join(found)}" if found else f"it has none of {', '.join(usual)}"
    raise MathforgeError(f"{problem}. Choose with {option} among: {', '.join(row)}.")


def _get(row: dict[str, Any], key: str) -> Any:
    if key in row:
        return row[key]
    outer, _, inner = key.partition(".")
    return _get(row[outer], inner) if isinstance(row.get(outer), dict) else _MISSING
