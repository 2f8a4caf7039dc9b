"""Reads one file into a table, with its columns as they are."""

import csv
import gzip
import zlib
from collections import Counter
from pathlib import Path, PurePath

import pyarrow as pa
import pyarrow.parquet

from mathforge_verl.data.columns import Columns
from mathforge_verl.data.delimited import read_delimited
from mathforge_verl.data.findings import listed, printable
from mathforge_verl.data.json_records import read_json
from mathforge_verl.data.tables import ROWS_AT_ONCE
from mathforge_verl.errors import MathforgeError

DELIMITERS = {".csv": ",", ".tsv": "\t"}
FORMATS = (".parquet", ".jsonl", ".json", *DELIMITERS)


def format_of(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, name: str, columns: Columns, notes: list[str]) -> pa.Table:
    """`name` gives the format, since a downloaded file has lost its own name."""
    kind = format_of(name)
    if kind not in FORMATS:
        raise MathforgeError(f"its name must end in one of {', '.join(FORMATS)}.")
    try:
        if kind == ".parquet":
            table = _read_parquet(path)
        else:
            with (gzip.open if name.lower().endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as stream:
                if kind in DELIMITERS:
                    table = read_delimited(stream, DELIMITERS[kind], columns, notes)
                else:
                    table = read_json(stream, columns.exact)
    except UnicodeError as error:
        raise MathforgeError(f"it is not UTF-8 text ({error}). Save it as UTF-8.") from None
    except (pa.ArrowException, OSError, EOFError, zlib.error, csv.Error, ValueError, RecursionError) as error:
        raise MathforgeError(f"it cannot be read as {kind[1:]}: {printable(str(error))}") from error
    if repeated := [column for column, count in Counter(table.column_names).items() if count > 1]:
        raise MathforgeError(f"more than one column is called {listed(repeated)}.")
    return table


def _read_parquet(path: Path) -> pa.Table:
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        table = pa.Table.from_batches(file.iter_batches(ROWS_AT_ONCE), file.schema_arrow)
    table.validate(full=True)
    return table
