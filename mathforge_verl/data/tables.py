"""Arrow helpers that work a chunk at a time, so that a large file is never copied whole."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mathforge_verl.errors import MathforgeError

ROWS_AT_ONCE = 16_384
MISSING_VALUE = r"^(nan|NaN|null|NULL|N/A|n/a|NA|<NA>|#N/A|#[A-Z/0]+[!?])$"  # as pandas and spreadsheets write it
_EXACT_INTEGERS = 2**53


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def pieces(column: pa.ChunkedArray) -> Iterator[pa.Array]:
    for chunk in column.chunks:
        for start in range(0, len(chunk), ROWS_AT_ONCE):
            yield chunk.slice(start, ROWS_AT_ONCE)


def values(column: pa.ChunkedArray) -> Iterator[Any]:
    return chain.from_iterable(piece.to_pylist() for piece in pieces(column))


def fields_of(column: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """Empty for a column that is not a struct."""
    return dict(zip(column.type.names, column.flatten(), strict=True)) if pa.types.is_struct(column.type) else {}


def struct_of(fields: Mapping[str, pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.table(fields).to_struct_array()


def with_column(table: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, column)
    return table.append_column(name, column)


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trimmed, and empty where there is no value. A whole float such as 27.0 becomes `27`."""
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):
        text = pa.chunked_array([[number and _float_text(number) for number in values(text)]], pa.string())
    return pc.utf8_trim_whitespace(text).fill_null("")


def _float_text(digits: str) -> str | None:
    number = float(digits)
    if math.isnan(number):
        return None
    return str(int(Decimal(digits))) if number.is_integer() and abs(number) < _EXACT_INTEGERS else repr(number)


def array_of(items: list[Any], exact_column: str | None = None) -> pa.Array:
    """An array of JSON values. Where no one type holds them exactly, as for 7 and "1/2", they become text.

    That is an error if they belong to an `exact_column`.
    """
    kinds = set(map(type, items)) - {type(None)}
    if kinds in ({dict}, {list}):
        missing = pa.array([item is None for item in items])
        if kinds == {list}:
            offsets = pa.array(accumulate((len(item or ()) for item in items), initial=0), pa.int32())
            inside = array_of([each for item in items for each in item or ()], exact_column)
            return pa.ListArray.from_arrays(offsets, inside, mask=missing)
        names = dict.fromkeys(chain.from_iterable(filter(None, items)))
        fields = {name: array_of([item.get(name) if item else None for item in items], exact_column) for name in names}
        if not fields:  # Parquet cannot hold a struct with no fields.
            return pa.nulls(len(items))
        return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=missing)
    if len(kinds) <= 1 or kinds == {int, float}:
        try:
            return pa.array(items)
        except (OverflowError, pa.ArrowInvalid):  # An integer with too many digits.
            pass
    if exact_column:
        raise MathforgeError(
            f"{exact_column} must pass unchanged, but one of its fields holds values of different types."
        )
    return pa.array(map(_value_text, items), pa.string())


def table_of(records: list[dict[str, Any]], exact_column: str | None = None) -> pa.Table:
    names = dict.fromkeys(chain.from_iterable(records))
    return pa.table(
        {
            name: array_of([record.get(name) for record in records], name if name == exact_column else None)
            for name in names
        }
    )


def _value_text(value: Any) -> str | None:
    if isinstance(value, float):
        return _float_text(repr(value))
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def stack(tables: Sequence[pa.Table], exact_column: str | None = None) -> tuple[pa.Table, list[str]]:
    """One table under another. Also names the columns in which types clashed, so that values became text."""
    columns, clashed = {}, []
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        parts = [pa.table({name: t[name] if name in t.column_names else pa.nulls(len(t))}) for t in tables]
        try:
            columns[name] = pa.concat_tables(parts, promote_options="permissive")[name]
        except pa.ArrowException:
            columns[name] = array_of(
                [value for part in parts for value in values(part[name])], name if name == exact_column else None
            )
            clashed.append(name)
    return pa.table(columns), clashed
