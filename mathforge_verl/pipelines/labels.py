"""Difficulties from a column that a file already has."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mathforge_verl.curricula.scale import HIGHEST_LABEL, is_failure_percentage
from mathforge_verl.data.columns import named, plain
from mathforge_verl.data.findings import quoted
from mathforge_verl.data.gold import is_scalar
from mathforge_verl.data.tables import MISSING_VALUE, as_text, fields_of, is_number
from mathforge_verl.errors import MathforgeError

Floats = NDArray[np.float64]

_ONE_NUMBER = re.compile(r"[A-Za-z :_]*(?:(?<=\w)-)?(-?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?)[A-Za-z ]*")
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_KIND_BY_ENDING = {
    "solve-rate": ("solverate", "passrate"),
    "solve-percent": ("solvepercent", "solvedpercentage"),
    "label": ("difficulty", "level", "rating"),
}
_MOST_UNREADABLE_SHARE = 0.05
_FEWEST_TO_CORRELATE = 3


def kind_of(name: str) -> str | None:
    return next((kind for kind, endings in _KIND_BY_ENDING.items() if plain(name).endswith(endings)), None)


def read_labels(table: pa.Table, name: str, kind: str | None, order: Sequence[str]) -> tuple[Floats, str]:
    """Higher is harder, and NaN is unknown. Also says how the column was read."""
    try:
        name, column = named(table, name)
    except MathforgeError as error:
        raise MathforgeError(f"Cannot score from a column: {error}") from None
    if not is_scalar(column.type):
        raise MathforgeError(f"{quoted(name)} must be text or numbers, but is {quoted(str(column.type))}.")
    values, unreadable = _values(column, kind or kind_of(name), order)
    if np.isnan(values).all() or len(unreadable) > _MOST_UNREADABLE_SHARE * len(values):
        raise MathforgeError(
            f"{quoted(name)} has labels such as {quoted((unreadable or [''])[0])}, which hold no single plain number. "
            "If they are words, list all of them from easy to hard after --order."
        )
    low, high = np.nanmin(values), np.nanmax(values)
    if kind is None and plain(name).endswith("difficulty") and is_failure_percentage(low, high) and not order:
        kind = "difficulty"
    if kind is None and kind_of(name) == "solve-percent" and high <= 1:
        raise MathforgeError(f"{quoted(name)} is at most {high:g}. Give --kind solve-rate or --kind solve-percent.")
    kind = "label" if order else kind or kind_of(name)
    if kind is None:
        raise MathforgeError(f"Say what {quoted(name)} holds with --kind: its name does not tell which end is hard.")
    if kind == "label":
        if low >= 0 and high <= HIGHEST_LABEL:
            return values, "as labels, on their own scale"
        # Curricula and `diagnose` would take larger numbers for 100 · (1 − solve rate).
        return 1 + 9 * (values - low) / ((high - low) or 1), f"as labels, with {low:g} to {high:g} scaled to 1 to 10"
    top = 1 if kind == "solve-rate" else 100
    if low < 0 or high > top:
        raise MathforgeError(f"{quoted(name)} runs from {low:g} to {high:g}, but a {kind} runs from 0 to {top}.")
    return (values if kind == "difficulty" else 100 - values * (100 / top)), f"as a {kind}"


def _values(column: pa.ChunkedArray, kind: str | None, order: Sequence[str] = ()) -> tuple[Floats, list[str]]:
    """Also returns the labels that are there but give no number."""
    if is_number(column.type) and not order:
        numbers = column.cast(pa.string()).cast(pa.float64()).to_numpy()  # Through text, a float32's 0.1 stays 0.1.
        return np.where(np.isinf(numbers), np.nan, numbers), list(map(str, numbers[np.isinf(numbers)]))
    texts = [re.sub(MISSING_VALUE, "", text) for text in as_text(column).to_pylist()]
    if kind in ("solve-percent", "difficulty"):
        texts = [text.removesuffix("%") for text in texts]
    values = _ranks(texts, order) if order else _numbers(texts)
    return values, [text for text, value in zip(texts, values, strict=True) if text and np.isnan(value)]


def _numbers(texts: list[str]) -> Floats:
    """From `3`, `2,5` or `Level 3`."""
    found = {text: _ONE_NUMBER.fullmatch(text) for text in set(texts)}
    numbers = {
        text: float(match[1].replace(",", "."))
        for text, match in found.items()
        if match and not _MAY_BE_THOUSANDS.fullmatch(match[1])
    }
    return np.array([numbers.get(text, np.nan) for text in texts])


def _ranks(texts: list[str], order: Sequence[str]) -> Floats:
    ranks = {label.strip().casefold(): rank for rank, label in enumerate(order, 1)}
    return np.array([ranks.get(text.casefold(), np.nan) for text in texts], np.float64)


def correlations(table: pa.Table, difficulties: Floats) -> dict[str, dict[str, float]]:
    """With each column that looks like a difficulty. A solve rate is turned round, so agreement is always positive."""
    from scipy.stats import spearmanr

    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {f"extra_info.{name}": column for name, column in fields_of(table["extra_info"]).items()}
    found = {}
    for name, column in columns.items():
        if (kind := kind_of(name)) and is_scalar(column.type):
            labels = _values(column, kind)[0] * (1 if kind == "label" else -1)
            both = np.isfinite(labels) & np.isfinite(difficulties)
            if both.sum() >= _FEWEST_TO_CORRELATE and np.ptp(labels[both]) and np.ptp(difficulties[both]):
                rho = float(spearmanr(labels[both], difficulties[both]).statistic)
                found[name] = {"spearman": rho, "questions": int(both.sum())}
    return found
