"""The files that `score` and `reformulate` write beside their output."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from mathforge_verl.data.tables import ROWS_AT_ONCE, fields_of, struct_of, with_column
from mathforge_verl.data.writer import OUTPUT_FORMATS, check_outputs, drafts, write_batches, write_records
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import FORMAT_VERSION, RunFolder


@dataclass(frozen=True)
class Outputs:
    problems: Path
    has_rejects: bool = False

    def _beside(self, suffix: str) -> Path:
        return self.problems.with_name(f"{self.problems.name}.{suffix}")

    @property
    def work(self) -> Path:
        return self._beside("work")

    @property
    def files(self) -> dict[str, Path]:
        """The problems come last, so that the rest is there once they are."""
        rejects = {"rejects": self._beside("rejects")} if self.has_rejects else {}
        return rejects | {"report": self._beside("report"), "problems": self.problems}

    def check(self, inputs: Sequence[str], run: RunFolder | None, overwrite: bool) -> None:
        if self.problems.suffix.lower() not in OUTPUT_FORMATS:
            raise MathforgeError(f"The output {self.problems} must end in {' or '.join(OUTPUT_FORMATS)}.")
        run_files = (run.train_data, run.val_data, run.questions, run.metrics) if run else ()
        inputs = [*inputs, *(str(file) for file in run_files if file.exists())]
        check_outputs(list(self.files.values())[::-1], inputs, overwrite)

    def write(self, table: pa.Table, summary: Mapping[str, Any], rejects: Sequence[dict[str, Any]] = ()) -> None:
        with drafts(list(self.files.values())) as (*rejects_file, report, problems):
            for file in rejects_file:
                write_records(file, rejects)
            report.write_text(json.dumps({"format_version": FORMAT_VERSION, **summary}) + "\n", encoding="utf-8")
            write_batches(problems, table.schema, table.to_batches(ROWS_AT_ONCE))


def with_extra_info(table: pa.Table, fields: Mapping[str, pa.Array | None]) -> pa.Table:
    """None removes a field."""
    merged = fields_of(table["extra_info"]) | dict(fields)
    kept = {name: values for name, values in merged.items() if values is not None}
    return with_column(table, "extra_info", struct_of(kept))
