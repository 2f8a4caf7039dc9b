"""The one reader of problems, which every command uses. docs/data.md states its rules."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mathforge_verl.data.columns import Columns
from mathforge_verl.data.findings import DESCRIPTIONS, UNUSABLE, Finding, describe, listed, printable
from mathforge_verl.data.ids import unique_ids
from mathforge_verl.data.layout import to_verl_layout
from mathforge_verl.data.problems import Problems
from mathforge_verl.data.questions import question_keys
from mathforge_verl.data.sources import find_sources
from mathforge_verl.data.tables import fields_of, stack, struct_of, with_column
from mathforge_verl.errors import MathforgeError

# More unusable rows than this suggest a wrong column or a damaged file.
_LARGEST_SHARE_LEFT_OUT = 0.05
_ROWS_IN_A_NOTE = 5


@dataclass(frozen=True)
class Origins:
    """Where each row of a table came from."""

    names: list[str]
    starts: list[int]

    def locate(self, position: int) -> tuple[str, int]:
        """The source, and the row in it. Rows count from 1, without headers and blank lines."""
        source = bisect_right(self.starts, position) - 1
        return self.names[source], int(position) - self.starts[source] + 1

    def place(self, position: int) -> str:
        name, row = self.locate(position)
        return f"row {row}" if len(self.names) == 1 else f"row {row} of {printable(name)}"


@dataclass(frozen=True)
class Reading:
    """Every row that was read, the unusable ones included."""

    problems: Problems
    keys: NDArray[np.uint64]
    findings: list[Finding]
    origins: Origins

    def without(self, findings: Sequence[Finding], kinds: Sequence[str]) -> NDArray[np.bool_]:
        """Which rows have no finding of these kinds."""
        keep = np.ones(len(self.problems), bool)
        keep[[finding.position for finding in findings if finding.kind in kinds]] = False
        return keep


def read_problems(
    files: Sequence[str], prompt_key: str = "prompt", needs_gold: bool = True, columns: Columns | None = None
) -> Problems:
    """Leaves out the odd row with no question or no usable gold answer, and names it in `notes`.

    Without `needs_gold`, a `reward_model` column is neither checked nor changed.
    """
    reading = read_every_row(files, prompt_key, needs_gold, columns)
    usable = reading.without(reading.findings, UNUSABLE)
    names = printable(", ".join(files))
    summaries = {kind: _summary(reading, kind) for kind in DESCRIPTIONS}
    if any((~part).mean() > _LARGEST_SHARE_LEFT_OUT for part in np.split(usable, reading.origins.starts[1:])):
        raise MathforgeError(
            f"{names}: {'; '.join(filter(None, map(summaries.get, UNUSABLE)))}. That is over "
            f"{_LARGEST_SHARE_LEFT_OUT:.0%} of a file. `mathforge prepare` lists such rows and writes the others."
        )
    notes = [
        f"{names}: {'left out, as ' if kind in UNUSABLE else ''}{summary}."
        for kind, summary in summaries.items()
        if summary
    ]
    problems = reading.problems if usable.all() else reading.problems.where(usable)
    return replace(problems, notes=(*problems.notes, *notes))


def _summary(reading: Reading, kind: str) -> str | None:
    found = [finding for finding in reading.findings if finding.kind == kind]
    if not found:
        return None
    places = [reading.origins.place(finding.position) for finding in found[:_ROWS_IN_A_NOTE]]
    places[0] += f" ({found[0].detail})"
    return f"{describe(kind, len(found))}: {', '.join(places)}{' and more' if len(found) > len(places) else ''}"


def read_every_row(
    files: Sequence[str], prompt_key: str = "prompt", needs_gold: bool = True, columns: Columns | None = None
) -> Reading:
    sources = [source for name in files for source in find_sources(name)]
    if not sources:
        raise MathforgeError("No data file is named.")
    columns = replace(columns or Columns(), exact=None if needs_gold else "reward_model")
    if prompt_key != "prompt" and not columns.question:
        columns = replace(columns, question=prompt_key)
    tables, findings, notes, starts = [], [], [], [0]
    for source in sources:
        remarks: list[str] = []
        try:
            table, found = to_verl_layout(source.read(columns, remarks), prompt_key, columns, needs_gold, remarks)
        except MathforgeError as error:
            raise MathforgeError(f"Cannot read {printable(source.name)}: {error}") from error
        if "data_source" not in table.column_names:
            table = table.append_column("data_source", pa.repeat(source.data_source, len(table)))
        if remarks:
            notes.append(f"{printable(source.name)}: {'; '.join(remarks)}.")
        findings += [finding._replace(position=finding.position + starts[-1]) for finding in found]
        starts.append(starts[-1] + len(table))
        tables.append(table)

    table, clashed = stack(tables, columns.exact)
    if clashed:
        notes.append(f"The files give {listed(clashed)} different types, so the values that clash became text.")
    origins = Origins([source.name for source in sources], starts[:-1])
    keys, extra_info = question_keys(table[prompt_key]), fields_of(table["extra_info"])
    extra_info["id"] = unique_ids(extra_info["id"], keys, origins.place)
    table = with_column(table, "extra_info", struct_of(extra_info))
    return Reading(Problems(table, prompt_key, tuple(notes)), keys, findings, origins)
