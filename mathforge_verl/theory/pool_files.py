"""Finds a pool's solve rates in a data file or a run folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.curricula.scale import is_failure_percentage
from mathforge_verl.data.columns import Columns as ColumnChoice
from mathforge_verl.data.findings import listed, printable, quoted
from mathforge_verl.data.sources import find_sources
from mathforge_verl.data.tables import is_list, is_text, stack
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.theory.pool import Pool

# What a column holds, by how its name ends. Measurements come before a difficulty, which may be someone's opinion.
_NAME_ENDINGS = {
    "results": ("correct", "acc", "results", "label"),
    "solve-rate": ("solve_rate", "pass_rate"),
    "solve-percent": ("solve_percent", "solved_percentage"),
    "difficulty": ("difficulty",),
}
_QUESTION_COLUMNS = ("question_id", "extra_info.id", "id", "uid", "row", "input", "question")

Columns = dict[str, pa.ChunkedArray]


def read_pool(file: str, column: str | None = None, kind: str | None = None, question: str | None = None) -> Pool:
    """`kind` says how to read `column`, if its name does not. The column `question` groups rows of results."""
    if Path(file).expanduser().is_dir():
        if column or kind or question:
            raise MathforgeError(f"{file} is a folder, so it is read as a run, which has no columns to choose.")
        return _read_run(file)
    remarks: list[str] = []
    pool = _from_columns(file, _read_columns(file, column, remarks), column, kind, question)
    return replace(pool, notes=(*(f"In {file}, {remark}." for remark in remarks), *pool.notes))


def _from_columns(file: str, columns: Columns, column: str | None, kind: str | None, question: str | None) -> Pool:
    for name in filter(None, (column, question)):
        if name not in columns:
            raise MathforgeError(f"{file} has no column {quoted(name)}. {_listing(columns)}")
    column = column or _find_column(file, columns, kind, question)
    kind = kind if (told := kind is not None) else _kind_by_name(column)
    where = f"{file}, column {quoted(column)}"
    if kind is None:
        raise MathforgeError(f"{where}: say what it holds with --kind {'|'.join(_NAME_ENDINGS)}.")
    if kind == "results":
        return _from_results(where, columns[column], columns.get(question or _question_column(columns) or ""))
    values = _numbers(where, columns[column])
    known = values[~np.isnan(values)]
    _refuse(where, values, (values < 0) | (values > (1 if kind == "solve-rate" else 100)), kind)
    if kind == "difficulty" and not told and not is_failure_percentage(known.min(), known.max()):
        raise MathforgeError(
            f"{where} runs from {known.min():g} to {known.max():g}, which looks like labels, and labels do not say how "
            "often a model is right. If it is 100 · (1 − solve rate), add --kind difficulty."
        )
    if kind == "solve-percent" and not told and known.max() <= 1:
        raise MathforgeError(f"{where} never passes 1. Choose --kind solve-percent or --kind solve-rate.")
    rates = {"difficulty": 1 - known / 100, "solve-percent": known / 100, "solve-rate": known}[kind]
    reading = "100 · (1 − solve rate)" if kind == "difficulty" else f"a {kind.replace('-', ' ')}"
    return Pool(rates, f"{where}, as {reading}", notes=_left_out(len(values) - len(known), "rows with no value"))


def _read_columns(file: str, column: str | None, remarks: list[str]) -> Columns:
    """Not through `read_problems`: a pool needs no questions, only their numbers."""
    # The reader takes the line that has one of these names as a CSV's header.
    wanted = ColumnChoice(question=column or "solve_rate", gold="difficulty", decimal_mark=".")
    try:
        table, _ = stack([source.read(wanted, remarks) for source in find_sources(file)])
    except MathforgeError as error:
        raise MathforgeError(f"Cannot read {printable(file)}: {error}") from error
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return dict(zip(table.column_names, table.columns, strict=True))


def _kind_by_name(name: str) -> str | None:
    words = "_" + name.strip().lower().translate(str.maketrans(" .-", "___"))
    matches = (kind for kind, endings in _NAME_ENDINGS.items() if words.endswith(tuple(f"_{end}" for end in endings)))
    return next(matches, None)


def _question_column(columns: Columns) -> str | None:
    return next((name for name in _QUESTION_COLUMNS if name in columns), None)


def _find_column(file: str, columns: Columns, kind: str | None, question: str | None) -> str:
    if not any(letter.isalpha() for name in columns for letter in name):
        raise MathforgeError(f"{file} needs a first line that names its columns, such as solve_rate or difficulty.")
    if len(columns) == 1 and kind:
        return next(iter(columns))
    for wanted in [kind] if kind else _NAME_ENDINGS:
        names = [name for name, values in columns.items() if _kind_by_name(name) == wanted and not _is_blank(values)]
        if wanted == "results" and not kind:
            owners = columns.get(question or _question_column(columns) or "")
            names = [name for name in names if _looks_like_results(columns[name], owners)]
        # `mathforge prepare` may keep a file's own column beside the one it makes.
        names = [name for name in names if name == "extra_info.difficulty"] or names
        if len(names) > 1:
            raise MathforgeError(f"{file} has several columns to go by: {listed(names)}. Choose with --column.")
        if names:
            return names[0]
    raise MathforgeError(
        f"{file} has no difficulties, solve rates or several graded responses a question. {_listing(columns)} "
        "Name one with --column and --kind."
    )


def _listing(columns: Columns) -> str:
    return f"Its columns are: {listed(columns)}."


def _is_blank(values: pa.ChunkedArray) -> bool:
    return values.null_count == len(values) or (is_text(values.type) and not any(values.unique().to_pylist()))


def _looks_like_results(values: pa.ChunkedArray, owners: pa.ChunkedArray | None) -> bool:
    """In a file of problems, `label` may be the gold answer and `correct` a flag on the problem."""
    if is_list(values.type):
        values = pc.list_flatten(values)
    elif owners is None or pa.types.is_nested(owners.type) or 2 * len(owners.unique()) > len(owners):
        return False
    try:
        numbers = _numbers("", values)
    except MathforgeError:
        return False
    return bool(np.isin(numbers[~np.isnan(numbers)], (0, 1)).all())


def _numbers(where: str, values: pa.ChunkedArray) -> Floats:
    """NaN where blank."""
    try:
        if is_text(values.type):
            values = pc.utf8_lower(pc.utf8_trim_whitespace(values.cast(pa.string())))
            # No value here reaches 1,000, so a comma is a decimal mark.
            for pattern, number in ((",", "."), ("^$", "nan"), ("^true$", "1"), ("^false$", "0")):
                values = pc.replace_substring_regex(values, pattern, number)
        elif pa.types.is_float32(values.type):
            values = values.cast(pa.string())  # As 0.2, not 0.20000000298, which lies in another band.
        numbers = values.cast(pa.float64()).to_numpy()
    except pa.ArrowException as error:
        raise MathforgeError(f"{where} must hold plain numbers, such as 0.25: {printable(str(error))}") from error
    if np.isnan(numbers).all():
        raise MathforgeError(f"{where} is empty.")
    return numbers


def _refuse(where: str, values: Floats, is_bad: np.ndarray, kind: str) -> None:
    rules = {
        "results": "a result must be 0 or 1",
        "solve-rate": "a solve rate must be from 0 to 1 (for percentages, add --kind solve-percent)",
    }
    if is_bad.any():
        rule = rules.get(kind, f"a {kind.replace('-', ' ')} must be from 0 to 100")
        raise MathforgeError(f"{where}: {rule}, but {is_bad.sum():,} are not. The first is {values[is_bad][0]:g}.")


def _left_out(count: int, what: str) -> tuple[str, ...]:
    return (f"Left out: {count:,} {what}.",) if count else ()


def _from_results(where: str, values: pa.ChunkedArray, owners: pa.ChunkedArray | None) -> Pool:
    if is_list(values.type):
        lists = values.combine_chunks()
        owner, values = pc.list_parent_indices(lists).to_numpy(), pa.chunked_array([lists.flatten()])
        questions = len(lists)
    elif owners is None or owners.null_count or pa.types.is_nested(owners.type):
        raise MathforgeError(f"{where}: use --question to name a column with each row's question, as text or a number.")
    else:
        questions, owner = len(owners.unique()), pc.index_in(owners, owners.unique()).to_numpy()
    results = _numbers(where, values)
    graded = ~np.isnan(results)
    _refuse(where, results, graded & (results != 0) & (results != 1), "results")
    counted = (np.nan_to_num(results), graded)
    right, attempts = (np.bincount(owner, each, questions).astype(np.float64) for each in counted)
    pool = _from_counts(f"{where}, as graded responses", right, attempts)
    return replace(pool, notes=pool.notes + _left_out(int((~graded).sum()), "responses with no result"))


def _read_run(folder: str) -> Pool:
    rows = RunFolder(Path(folder).expanduser()).read_questions()
    if not rows:
        raise MathforgeError(f"The run in {folder} has not finished a step yet.")
    # Adding up a question's visits would turn one that went from never solved to always solved into a middling one.
    latest = {row["id"]: (row["right"], row["responses"]) for row in rows}
    right, attempts = np.array(list(latest.values()), dtype=np.float64).T
    pool = _from_counts(f"the run in {folder}", right, attempts)
    scope = (
        "This covers the questions that the run drew, each as of its latest group. A curriculum picks them, so they "
        f"may differ from its pool. Of all {len(rows):,} groups in the run, "
        f"{np.mean([row['silent'] for row in rows]):.1%} were silent."
    )
    return replace(pool, notes=(scope, *pool.notes))


def _from_counts(source: str, right: Floats, attempts: Floats) -> Pool:
    enough = attempts > 1
    if not enough.any():
        raise MathforgeError(
            f"In {source}, no question has two or more responses, and one response cannot tell a middling question "
            "from an easy or hard one. Use a file of difficulties or solve rates."
        )
    caveat = (
        f"The spread of solve rates is fitted to about {np.median(attempts[enough]):.0f} responses a question. "
        "Figures for larger groups than that are extrapolations. The gradient kept and G → ∞ take k / n as exact."
    )
    notes = (caveat, *_left_out(int((~enough).sum()), "questions with fewer than two responses"))
    return Pool(right[enough] / attempts[enough], source, attempts[enough], notes)
