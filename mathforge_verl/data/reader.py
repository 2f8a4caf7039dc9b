"""Reads problem files, and says what is wrong with one that cannot be trained on."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet

from mathforge_verl.data import demo
from mathforge_verl.data.problems import Problems
from mathforge_verl.errors import MathforgeError

_READERS = {".parquet": pyarrow.parquet.read_table, ".jsonl": pyarrow.json.read_json, ".json": pyarrow.json.read_json}


def read_problems(files: Sequence[str], prompt_key: str = "prompt", needs_gold: bool = True) -> Problems:
    """A row without `extra_info.id` gets `NAME:ROW`, from its file's name and its row, counted from 0."""
    stems = [Path(file).stem for file in files]
    tables = []
    for number, (file, stem) in enumerate(zip(files, stems, strict=True)):
        table = _read_table(file)
        _check_prompts(table, prompt_key, file)
        if needs_gold:
            _check_gold(table, file)
        if "data_source" not in table.column_names:
            table = table.append_column("data_source", pa.repeat(stem, len(table)))
        tables.append(_with_ids(table, stem if stems.count(stem) == 1 else f"{stem}-{number}", file))
    try:
        problems = Problems(pa.concat_tables(tables, promote_options="permissive"), prompt_key)
    except pa.ArrowException as error:
        raise MathforgeError(f"The columns of {', '.join(files)} do not fit together: {error}") from error
    repeated, count = Counter(problems.ids).most_common(1)[0]
    if count > 1:
        raise MathforgeError(f"extra_info.id must be unique, but {count} rows of {', '.join(files)} have '{repeated}'.")
    return problems


def _read_table(file: str) -> pa.Table:
    if file in demo.FILES:
        return pa.Table.from_pylist(demo.rows(file))
    path = Path(file).expanduser()
    if not path.is_file():
        raise MathforgeError(f"There is no data file at {file}.")
    if path.suffix.lower() not in _READERS:
        raise MathforgeError(f"{file} is not a .parquet or .jsonl file.")
    try:
        table = _READERS[path.suffix.lower()](path)
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise MathforgeError(f"Cannot read {file} as parquet or UTF-8 JSON Lines: {error}") from error
    if not len(table):
        raise MathforgeError(f"{file} has no rows.")
    # Metadata from pandas or datasets would describe the columns as they were before ids were added.
    return table.replace_schema_metadata()


def _has_fields(kind: pa.DataType, *names: str) -> bool:
    return pa.types.is_struct(kind) and set(names) <= set(kind.names)


def _refuse_rows(is_bad: pa.ChunkedArray, file: str, fault: str) -> None:
    rows = pc.indices_nonzero(is_bad.fill_null(True))
    if len(rows):
        raise MathforgeError(f"{file}: {len(rows):,} row(s) have {fault}. The first is row {rows[0]}, counted from 0.")


def _check_prompts(table: pa.Table, key: str, file: str) -> None:
    if key not in table.column_names:
        raise MathforgeError(
            f"{file} has no '{key}' column (data.prompt_key), so it is not in veRL's layout. "
            f"Its columns are: {', '.join(table.column_names)}."
        )
    if not _has_fields(getattr(table[key].type, "value_type", pa.null()), "role", "content"):
        raise MathforgeError(f"{file}: '{key}' must be a list of messages, each with a role and content.")
    prompts = table[key].combine_chunks()
    lacks_text = pc.list_parent_indices(prompts).filter(pc.struct_field(prompts.flatten(), "content").is_null())
    has_hole = pc.is_in(pa.arange(0, len(table)), lacks_text)
    _refuse_rows(pc.or_(pc.equal(pc.list_value_length(prompts), 0), has_hole), file, "no prompt")


def _check_gold(table: pa.Table, file: str) -> None:
    if "reward_model" not in table.column_names or not _has_fields(table["reward_model"].type, "ground_truth"):
        raise MathforgeError(f"{file} has no gold answers (reward_model.ground_truth).")
    gold = pc.struct_field(table["reward_model"], "ground_truth")
    if pa.types.is_nested(gold.type) or pa.types.is_temporal(gold.type):
        raise MathforgeError(f"{file}: reward_model.ground_truth must be text or a number, but is {gold.type}.")
    _refuse_rows(pc.equal(pc.utf8_trim_whitespace(gold.cast(pa.string())), ""), file, "no gold answer")


def _with_ids(table: pa.Table, name: str, file: str) -> pa.Table:
    fields = {}
    if "extra_info" in table.column_names:
        extra_info, table = table["extra_info"].combine_chunks(), table.drop_columns("extra_info")
        if pa.types.is_struct(extra_info.type):
            fields = dict(zip(extra_info.type.names, extra_info.flatten(), strict=True))
        elif not pa.types.is_null(extra_info.type):
            raise MathforgeError(f"{file}: extra_info must hold named fields, but is {extra_info.type}.")
    ids = pa.array([f"{name}:{row}" for row in range(len(table))])
    fields["id"] = pc.coalesce(fields["id"].cast(pa.string()), ids) if "id" in fields else ids
    return table.append_column("extra_info", pa.StructArray.from_arrays(list(fields.values()), list(fields)))
