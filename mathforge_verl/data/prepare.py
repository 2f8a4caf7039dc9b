"""Turns any files of problems into a checked training file, a validation file and a report by row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mathforge_verl.curricula.scale import is_failure_percentage
from mathforge_verl.data import audit
from mathforge_verl.data.columns import Columns
from mathforge_verl.data.distributions import DISTRIBUTIONS, draw
from mathforge_verl.data.findings import DESCRIPTIONS, OVER_LONG, OVERLAP, UNUSABLE, Finding, describe
from mathforge_verl.data.prompt_format import INSTRUCTION
from mathforge_verl.data.questions import instructed
from mathforge_verl.data.reader import Reading, read_every_row
from mathforge_verl.data.splits import families, held_out
from mathforge_verl.data.tables import ROWS_AT_ONCE, fields_of
from mathforge_verl.data.writer import OUTPUT_FORMATS, check_outputs, drafts, write_batches, write_records
from mathforge_verl.errors import MathforgeError

_EXAMPLES = 5

Rows = NDArray[np.bool_]


@dataclass(frozen=True)
class Plan:
    """The flags of `mathforge prepare`."""

    inputs: Sequence[str]
    out: Path
    columns: Columns = field(default_factory=Columns)
    instruction: str | None = INSTRUCTION
    benchmarks: Sequence[str] = ()
    model: str | None = None
    max_prompt_length: int | None = None
    drop: Sequence[str] = ()
    distribution: str | None = None
    size: int | None = None
    val_size: float | None = None  # questions, or below 1 their share
    val_out: Path | None = None
    seed: int = 0
    overwrite: bool = False


def prepare(plan: Plan) -> dict[str, Any]:
    """Returns the summary that `--json` prints."""
    _check(plan)
    outputs = [plan.out]
    if plan.val_size:
        outputs.append(plan.val_out or plan.out.with_suffix(f".val{plan.out.suffix}"))
    report = plan.out.with_name(f"{plan.out.name}.report")
    check_outputs([*outputs, report], [*plan.inputs, *plan.benchmarks], plan.overwrite)

    with drafts([*outputs, report]) as (*output_drafts, report_draft):
        reading = read_every_row(plan.inputs, columns=plan.columns)
        findings = _findings(plan, reading)
        kept = reading.without(findings, (*UNUSABLE, *plan.drop))
        if not kept.any():
            first = next(finding for finding in findings if finding.kind in (*UNUSABLE, *plan.drop))
            count = sum(finding.kind == first.kind for finding in findings)
            raise MathforgeError(
                f"No row is left: {describe(first.kind, count)}, "
                f"such as {reading.origins.place(first.position)} ({first.detail})."
            )
        val = _validation_rows(plan, reading, kept)
        train = _training_rows(plan, reading, kept & ~val)
        added = sum(
            _write(draft, reading.problems.table, rows, plan.instruction)
            for draft, rows in zip(output_drafts, (train, val), strict=False)
        )
        write_records(report_draft, _records(reading, findings, kept))

    counts = Counter(finding.kind for finding in findings)
    unchecked = {OVER_LONG: not plan.model, OVERLAP: not plan.benchmarks}
    return {
        "read": len(kept),
        "left_out": int((~kept).sum()),
        "not_drawn": int((kept & ~val & ~train).sum()),
        "written": {str(path): int(rows.sum()) for path, rows in zip(outputs, (train, val), strict=False)},
        "instruction_added": added,
        "findings": {kind: None if unchecked.get(kind) else counts[kind] for kind in DESCRIPTIONS},
        "examples": {
            kind: list(_records(reading, [each for each in findings if each.kind == kind][:_EXAMPLES], kept))
            for kind in DESCRIPTIONS
            if counts[kind]
        },
        "report": str(report),
        "notes": list(reading.problems.notes),
    }


def _check(plan: Plan) -> None:
    for path in filter(None, (plan.out, plan.val_out)):
        if path.suffix.lower() not in OUTPUT_FORMATS:
            raise MathforgeError(f"The output {path} must end in {' or '.join(OUTPUT_FORMATS)}.")
    for is_wrong, message in (
        (bool(plan.model) != (plan.max_prompt_length is not None), "--model and --max-prompt-length go together."),
        (OVER_LONG in plan.drop and not plan.model, f"--drop {OVER_LONG} needs --model and --max-prompt-length."),
        (OVERLAP in plan.drop and not plan.benchmarks, f"--drop {OVERLAP} needs --benchmark."),
        (plan.val_out and plan.val_size is None, "--val-out needs --val-size."),
        (
            plan.val_size is not None and not (0 < plan.val_size < 1 or (plan.val_size > 0 and plan.val_size % 1 == 0)),
            "--val-size must be a number of questions, or a share between 0 and 1.",
        ),
        (plan.distribution not in (None, *DISTRIBUTIONS), f"--distribution must be one of {', '.join(DISTRIBUTIONS)}."),
        (plan.size is not None and plan.size < 1, "--size must be at least 1."),
        (plan.max_prompt_length is not None and plan.max_prompt_length < 1, "--max-prompt-length must be at least 1."),
        (plan.seed < 0, "--seed must not be negative."),
    ):
        if is_wrong:
            raise MathforgeError(message)


def _findings(plan: Plan, reading: Reading) -> list[Finding]:
    usable = reading.without(reading.findings, UNUSABLE)
    findings = [*reading.findings, *audit.repeats(reading, usable)]
    if plan.benchmarks:
        benchmarks = [read_every_row([name], needs_gold=False) for name in plan.benchmarks]
        overlaps = {finding.position: finding for finding in audit.overlaps(reading, benchmarks)}
        family = families(reading.keys, reading.problems.table["extra_info"])
        for position in np.flatnonzero(np.isin(family, family[list(overlaps)]) & usable).tolist():
            findings.append(
                overlaps.get(position) or Finding(position, OVERLAP, "is a rewrite of one, or its original")
            )
    if plan.model and plan.max_prompt_length:
        findings += audit.over_long(reading, usable, plan.instruction, plan.model, plan.max_prompt_length)
    return sorted(findings)


def _validation_rows(plan: Plan, reading: Reading, kept: Rows) -> Rows:
    """Chosen before the draw, so that one seed gives every distribution the same validation set."""
    val = np.zeros(len(kept), bool)
    if plan.val_size:
        # Rows that are left out still link the rest of their family.
        keys, family = reading.keys[kept], families(reading.keys, reading.problems.table["extra_info"])[kept]
        questions = len(np.unique(keys))
        count = int(plan.val_size) or max(1, round(plan.val_size * questions))
        val[kept] = held_out(keys, family, count, plan.seed)
        if val[kept].all():
            raise MathforgeError(
                f"--val-size {plan.val_size:g} leaves nothing to train on: there are {questions:,} different "
                f"questions, or {len(np.unique(family)):,} with rewrites counted as their originals."
            )
    return val


def _training_rows(plan: Plan, reading: Reading, available: Rows) -> Rows:
    if plan.distribution:
        difficulties = reading.problems.difficulties
        known = difficulties[np.isfinite(difficulties)]
        if len(known) and not is_failure_percentage(known.min(), known.max()):
            raise MathforgeError(
                f"--distribution needs difficulties of 100 · (1 − solve rate), but these run from {known.min():g} to "
                f"{known.max():g}, as labels do. `mathforge score` measures them."
            )
        return draw(np.where(available, difficulties, np.nan), plan.distribution, plan.size, plan.seed)
    if not plan.size:
        return available
    if plan.size > available.sum():
        raise MathforgeError(f"--size {plan.size} is more than the {available.sum():,} rows there are to draw from.")
    drawn = np.random.default_rng(plan.seed).choice(np.flatnonzero(available), plan.size, replace=False)
    return np.isin(np.arange(len(available)), drawn)


def _write(path: Path, table: pa.Table, rows: Rows, instruction: str | None) -> int:
    """Returns how many prompts got the instruction."""
    added = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal added
        start, column = 0, table.schema.get_field_index("prompt")
        for batch in table.to_batches(ROWS_AT_ONCE):
            chosen = batch.filter(rows[start : start + len(batch)])
            start += len(batch)
            if len(chosen):
                prompts, count = instructed(chosen[column], instruction)
                added += count
                yield chosen.set_column(column, table.field(column), prompts)

    write_batches(path, table.schema, batches())
    return added


def _records(reading: Reading, findings: Sequence[Finding], kept: Rows) -> Iterator[dict[str, Any]]:
    ids = fields_of(reading.problems.table["extra_info"])["id"]
    for position, kind, detail in findings:
        file, row = reading.origins.locate(position)
        place = {"file": file, "row": row, "id": ids[position].as_py()}
        yield place | {"finding": kind, "detail": detail, "left_out": not kept[position]}
