"""Reads JSON Lines, or a JSON array of objects, without holding the whole text.

pyarrow's reader is no use here: it turns text that looks like a date into a time, and rejects a column of 7 and "1/2".
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

import pyarrow as pa

from mathforge_verl.data.tables import ROWS_AT_ONCE, stack, table_of
from mathforge_verl.errors import MathforgeError

_CHARACTERS_AT_ONCE = 2**20
_LONGEST_RECORD = 2**26
_CONTENT = re.compile(r"[^\s,\ufeff]")  # Files joined with `cat` keep their byte-order marks.


def read_json(stream: TextIO, exact_column: str | None) -> pa.Table:
    records, tables = _records(stream), []
    while batch := list(islice(records, ROWS_AT_ONCE)):
        tables.append(table_of(batch, exact_column))
    return stack(tables, exact_column)[0]


def _records(stream: TextIO) -> Iterator[dict[str, Any]]:
    decode = json.JSONDecoder().raw_decode
    text, at, lines_before, in_array = "", 0, 0, False

    def fault(where: int, cause: str) -> MathforgeError:
        line = lines_before + text.count("\n", 0, where) + 1
        return MathforgeError(f"line {line} {cause}. Give one JSON object a line, or an array of objects.")

    while True:
        error = None
        if content := _CONTENT.search(text, at):
            at = content.start()
            if content[0] == ("]" if in_array else "["):
                at, in_array = at + 1, not in_array
                continue
            if content[0] != "{":
                raise fault(at, "is not a JSON object")
            try:
                record, at = decode(text, at)
            except json.JSONDecodeError as failure:  # Perhaps only the rest of the record is missing.
                error = fault(failure.pos, f"is not JSON ({failure.msg})")
            else:
                yield record
                continue
        pending = len(text) - at
        if error and pending > _LONGEST_RECORD:
            raise MathforgeError(f"{error} No record may be longer than {_LONGEST_RECORD:,} characters.")
        if not (more := stream.read(max(_CHARACTERS_AT_ONCE, pending))):
            if error or in_array:
                raise error or fault(len(text), "ends the file before the array is closed")
            return
        text, at, lines_before = text[at:] + more, 0, lines_before + text.count("\n", 0, at)
