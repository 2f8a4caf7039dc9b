"""Reads CSV and TSV. Every cell stays text."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from mathforge_verl.data.columns import QUESTIONS, Columns, find, plain
from mathforge_verl.data.findings import quoted
from mathforge_verl.data.tables import ROWS_AT_ONCE, as_text, with_column
from mathforge_verl.errors import MathforgeError

_HEADER_WITHIN = 30
_LONGEST_CELL = 2**24
_THOUSANDS = r"^-?[1-9]\d{0,2},\d{3}$"


def read_delimited(stream: TextIO, usual_delimiter: str, columns: Columns, notes: list[str]) -> pa.Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    top = list(islice(stream, _HEADER_WITHIN))
    if not "".join(top).strip():
        return pa.table({})
    above, delimiter, header = _header(top, usual_delimiter, columns)
    if title := "".join(top[:above]).strip(f"{delimiter} \n"):
        notes.append(f"the header is line {above + 1}; the text above it, {quoted(title)}, is not read")
    while header and not header[-1]:
        header.pop()
    names = [name or f"column_{number}" for number, name in enumerate(header, 1)]
    rows, tables = _rows(chain(top[above + 1 :], stream), above + 1, delimiter, header), []
    while batch := list(islice(rows, ROWS_AT_ONCE)):
        tables.append(pa.table([pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)], names=names))
    if not tables:
        return pa.table({})
    table = pa.concat_tables(tables)
    for name, answers in find(table, columns.gold_names).items() if len(set(names)) == len(names) else ():
        if columns.decimal_mark == ",":
            table = with_column(table, name, _with_decimal_points(as_text(answers)))
        elif columns.decimal_mark is None and delimiter == ";":
            _refuse_decimal_commas(as_text(answers))
    return table


def _header(lines: list[str], usual_delimiter: str, columns: Columns) -> tuple[int, str, list[str]]:
    """The first line, and its delimiter, to give the most names that we know, or else the most cells."""
    known = set(map(plain, (columns.question or "prompt", *QUESTIONS, *columns.gold_names)))
    candidates = [
        (number, delimiter, [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])])
        for number, line in enumerate(lines)
        for delimiter in dict.fromkeys(f"{usual_delimiter},;\t|")
    ]

    def known_names(candidate: tuple[int, str, list[str]]) -> int:
        return len(known.intersection(map(plain, candidate[2])))

    if known_names(best := max(candidates, key=known_names)):
        return best
    return max(candidates, key=lambda candidate: min(2, sum(map(bool, candidate[2]))))


def _rows(lines: Iterator[str], lines_before: int, delimiter: str, header: list[str]) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    width, begins = len(header), lines_before + 1
    try:
        for cells in reader:
            # A header recurs where files were joined.
            if any(map(str.strip, cells)) and cells[:width] != header:
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise MathforgeError(
                        f"line {begins} has {len(cells)} cell(s), but the header has {width}. Give every cell, and put "
                        f"double quotes around one that holds {quoted(delimiter)} or a line break."
                    )
                yield cells[:width]
            begins = lines_before + reader.line_num + 1
    except csv.Error as error:
        raise MathforgeError(
            f"the row that begins on line {begins} cannot be read ({error}). Put double quotes around a cell that "
            "holds one, and double those inside it."
        ) from None


def _refuse_decimal_commas(answers: pa.ChunkedArray) -> None:
    """Spreadsheets write semicolons where the comma is the decimal mark, and `3,5` may also be a list."""
    if pc.any(pc.match_substring_regex(answers, r"^-?\d+\.(\d{1,2}|\d{4,})$|^-?0\.\d+$")).as_py():
        return
    doubtful = answers.filter(pc.match_substring_regex(answers, r"^-?\d[\d.]*,\d+$"))
    doubtful = doubtful.filter(pc.invert(pc.match_substring_regex(doubtful, _THOUSANDS)))
    if len(doubtful):
        raise MathforgeError(
            f"the answer {quoted(doubtful[0].as_py())} in row {pc.index(answers, doubtful[0]).as_py() + 1} may have a "
            "decimal comma. Say which with `mathforge prepare --decimal-mark comma` or `--decimal-mark point`."
        )


def _with_decimal_points(answers: pa.ChunkedArray) -> pa.ChunkedArray:
    is_number = pc.match_substring_regex(answers, r"^-?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+| ?%)?$")
    return pc.if_else(is_number, pc.replace_substring(pc.replace_substring(answers, ".", ""), ",", "."), answers)
