"""Brings one table into veRL's layout, and leaves whatever is already in it as it is."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mathforge_verl.data.columns import ANSWERS, QUESTIONS, SOLUTION, Columns, choose_with, find, named
from mathforge_verl.data.findings import NO_QUESTION, Finding, listed, quoted
from mathforge_verl.data.gold import GROUND_TRUTH, Gold, find_gold, is_scalar, unusable
from mathforge_verl.data.questions import prompt_texts
from mathforge_verl.data.tables import (
    MISSING_VALUE,
    as_text,
    fields_of,
    is_list,
    is_text,
    pieces,
    struct_of,
    with_column,
)
from mathforge_verl.errors import MathforgeError

_LARGEST_RATING = 10  # Contest ratings run from 1 to 10, and shares from 0 to 1.


def to_verl_layout(
    table: pa.Table, prompt_key: str, columns: Columns, needs_gold: bool, notes: list[str]
) -> tuple[pa.Table, list[Finding]]:
    """`extra_info.id` is left empty where the table gives none."""
    question_column, prompts = _prompts(table, columns.question)
    is_verl = question_column == prompt_key and _is_messages(table[prompt_key].type)
    has_reward_model = "reward_model" in table.column_names
    gold = find_gold(table, columns.gold) if needs_gold or not has_reward_model else None
    if needs_gold and not gold:
        raise MathforgeError(_lacks("gold answers", (GROUND_TRUTH, *ANSWERS, SOLUTION), table, "--gold-key"))
    extra_info = _extra_info(table, columns, is_verl and has_reward_model, notes)

    if question_column != prompt_key:
        notes.append(f"questions are from {quoted(question_column)}")
        table = _set_aside(_without(table, question_column), prompt_key, notes)
    table = with_column(with_column(table, prompt_key, prompts), "extra_info", extra_info)
    if gold and not (has_reward_model and gold.name == GROUND_TRUTH and not gold.rule):
        table = _with_gold(table, gold, notes)
    return table, _without_question(prompts) + (unusable(gold) if gold and needs_gold else [])


def _lacks(what: str, usual: tuple[str, ...], table: pa.Table, flag: str) -> str:
    return (
        f"it has no {what} under the usual names ({', '.join(usual)}). "
        f"Its columns are: {listed(table.column_names)}. {choose_with(flag)}"
    )


def _without(table: pa.Table, name: str) -> pa.Table:
    return table.drop_columns(name) if name in table.column_names else table


def _set_aside(table: pa.Table, name: str, notes: list[str]) -> pa.Table:
    """Keeps, under another name, a column or field whose place is needed."""
    for spelling, column in find(table, [name]).items():
        if spelling == name:
            new_name = name.rpartition(".")[2]
            while new_name in table.column_names or not new_name.startswith("original_"):
                new_name = f"original_{new_name}"
            notes.append(f"its own {quoted(name)} is kept as {quoted(new_name)}")
            return _without(table, name).append_column(new_name, column)
    return table


def _is_messages(kind: pa.DataType) -> bool:
    return is_list(kind) and pa.types.is_struct(kind.value_type) and {"role", "content"} <= set(kind.value_type.names)


def _prompts(table: pa.Table, name: str | None) -> tuple[str, pa.ChunkedArray]:
    name, column = _question_column(table, name)
    if _is_messages(column.type) and is_text(column.type.value_type.field("content").type):
        return name, column
    if not is_text(column.type):
        raise MathforgeError(
            f"{quoted(name)} must be text, or a list of messages that each have a role and text as content, but is "
            f"{quoted(str(column.type))}. {choose_with('--question-key')}"
        )
    if pc.any(pc.match_substring_regex(column.cast(pa.string()), r"""^\[\s*\{\s*["'](role|content)["']""")).as_py():
        raise MathforgeError(
            f"{quoted(name)} holds lists of messages written out as text. Save them as JSON or parquet."
        )
    chunks = []
    for piece in pieces(column):
        messages = pa.StructArray.from_arrays([pa.repeat("user", len(piece)), as_text(piece)], ["role", "content"])
        chunks.append(pa.ListArray.from_arrays(np.arange(len(piece) + 1, dtype=np.int32), messages))
    return name, pa.chunked_array(chunks)


def _question_column(table: pa.Table, name: str | None) -> tuple[str, pa.ChunkedArray]:
    if name or ("prompt" in table.column_names and _is_messages(table["prompt"].type)):
        return named(table, name or "prompt")
    found = find(table, QUESTIONS)
    if not found:
        raise MathforgeError(_lacks("questions", QUESTIONS, table, "--question-key"))
    first, *others = found.values()
    if not all(other.equals(first) for other in others):
        raise MathforgeError(f"the columns {listed(found)} hold different questions. {choose_with('--question-key')}")
    return next(iter(found.items()))


def _without_question(prompts: pa.ChunkedArray) -> list[Finding]:
    has_text = pa.chunked_array([pc.match_substring_regex(prompt_texts(piece), r"\S") for piece in pieces(prompts)])
    return [
        Finding(int(row), NO_QUESTION, "it is empty") for row in np.flatnonzero(~has_text.fill_null(False).to_numpy())
    ]


def _with_gold(table: pa.Table, gold: Gold, notes: list[str]) -> pa.Table:
    notes.append(f"gold answers are {f'{gold.rule} in' if gold.rule else 'from'} {quoted(gold.name)}")
    fields = fields_of(table["reward_model"]) if "reward_model" in table.column_names else {}
    table = _set_aside(table, GROUND_TRUTH if fields else "reward_model", notes)
    if not gold.rule and not gold.findings:  # A worked solution is worth keeping, and a second copy is not.
        table = _without(table, gold.name)
    style = {"style": pa.chunked_array([pa.repeat("rule", len(gold.texts))])}
    return with_column(table, "reward_model", struct_of(style | fields | {"ground_truth": gold.texts}))


def _extra_info(table: pa.Table, columns: Columns, is_verl: bool, notes: list[str]) -> pa.ChunkedArray:
    fields = {}
    if "extra_info" in table.column_names:
        if not pa.types.is_struct(kind := table["extra_info"].type) and not pa.types.is_null(kind):
            raise MathforgeError(f"'extra_info' must hold named fields, but is {quoted(str(kind))}.")
        fields = fields_of(table["extra_info"])

    def usual(name: str) -> str | None:
        return None if name in fields else next(iter(find(table, [name])), None)

    # A plain `id` is used only to follow rewrites: benchmarks number their rows, so two files would clash.
    lineage = columns.original_id or usual("original_id")
    for field, name in (("original_id", lineage), ("id", columns.id or (usual("id") if lineage else None))):
        if name:
            fields[field] = _labels(*named(table, name))
            notes.append(f"extra_info.{field} is from {quoted(name)}")
    fields["id"] = _labels("extra_info.id", fields.get("id", pa.chunked_array([pa.nulls(len(table))])))

    if columns.difficulty:
        if re.search(r"(?i)solve|pass.?rate|accuracy", columns.difficulty):
            raise MathforgeError(
                f"{quoted(columns.difficulty)} is higher for easier questions. Use `mathforge score --from-column`."
            )
        fields["difficulty"] = _percentages(*named(table, columns.difficulty))
    elif not is_verl and "difficulty" not in fields:
        fields |= _usual_difficulty(table, notes)
    return struct_of(fields)


def _labels(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not is_scalar(column.type):
        raise MathforgeError(f"{quoted(name)} must be text or a number, but is {quoted(str(column.type))}.")
    return as_text(column)


def _usual_difficulty(table: pa.Table, notes: list[str]) -> dict[str, pa.ChunkedArray]:
    for name, column in find(table, ["solved_percentage", "difficulty"]).items():
        try:
            numbers = _percentages(name, column)
        except MathforgeError as error:
            notes.append(f"{str(error).rstrip('.')}, so it is not used as the difficulty")
            continue
        is_solved = name in find(table, ["solved_percentage"])
        if (pc.max(numbers).as_py() or 0) > (1 if is_solved else _LARGEST_RATING):
            notes.append(f"difficulty is {'100 minus' if is_solved else 'from'} {quoted(name)}")
            return {"difficulty": pc.subtract(100.0, numbers) if is_solved else numbers}
        notes.append(f"{quoted(name)} may not be on a scale of 0 to 100, so it is not used as the difficulty")
    return {}


def _percentages(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Null where a cell has no value. Below 1,000 a comma can only be a decimal mark."""
    texts = pc.replace_substring(pc.replace_substring_regex(_labels(name, column), MISSING_VALUE, ""), ",", ".")
    is_numeral = pc.match_substring_regex(texts, r"^(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    numbers = pc.if_else(is_numeral, texts, None).cast(pa.float64())
    is_bad = pc.and_(pc.not_equal(texts, ""), pc.greater(numbers, 100).fill_null(True))
    if (row := pc.index(is_bad, True).as_py()) >= 0:
        raise MathforgeError(
            f"{quoted(name)} has {quoted(str(column[row]))} in row {row + 1}, not a number from 0 to 100."
        )
    return numbers
