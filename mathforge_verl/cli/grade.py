"""`mathforge grade`."""

import argparse
import json
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "grade", help="grade a file of responses", description="Grade responses against their gold answers."
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="JSON Lines or Parquet, with `response` and `gold`")
    parser.add_argument("--response-key", metavar="KEY", help="the field with a response, or a list of them")
    parser.add_argument("--gold-key", metavar="KEY", help="the field with the gold answer; `a.b` looks inside `a`")
    parser.add_argument("--last-number", action="store_true", help="read the last number if no answer is marked")
    parser.add_argument("--thinking-open", action="store_true", help="every prompt ended in <think>")
    parser.add_argument("--out", type=Path, metavar="PATH", help="write one verdict a response, as JSON Lines")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from mathforge_verl.grading.batch import grade_samples, summarize
    from mathforge_verl.grading.files import read_samples

    samples = read_samples(arguments.file, arguments.response_key, arguments.gold_key)
    if arguments.out:
        if arguments.out.exists() and arguments.out.samefile(arguments.file):
            raise MathforgeError(f"--out would overwrite the input, {arguments.file}.")
        _write(arguments.out, [], mode="a")  # A bad path should fail before the work, not after it.
    verdicts = grade_samples(samples, last_number=arguments.last_number, thinking_open=arguments.thinking_open)
    if arguments.out:
        records = [
            {"row": sample.row, "correct": verdict.correct, "reason": verdict.reason, "answer": verdict.answer}
            for sample, verdict in zip(samples, verdicts, strict=True)
        ]
        _write(arguments.out, records)
    summary = summarize(samples, verdicts)
    print(json.dumps(summary) if arguments.json else _describe(summary, arguments.last_number))


def _write(path: Path, records: list[dict[str, Any]], mode: str = "w") -> None:
    try:
        with path.open(mode, encoding="utf-8") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
    except OSError as error:
        raise MathforgeError(f"Cannot write {path}: {error.strerror}.") from None


def _describe(summary: dict[str, Any], last_number: bool) -> str:
    total, reasons = summary["responses"], summary["reasons"]
    lines = [f"{reason.replace('_', ' '):<14}{count:>9,}{count / total:>8.1%}" for reason, count in reasons.items()]
    lines.append(f"{'responses':<14}{total:>9,}")
    if summary["labelled"]:
        lines.append(
            f"Against {summary['labelled']:,} labels: false accepts {summary['false_accepts']:,}, "
            f"false rejects {summary['false_rejects']:,}."
        )
    if reasons["no_answer"] > total / 2 and not last_number:
        lines.append("Most responses mark no answer. If they simply end in one, use --last-number.")
    return "\n".join(lines)
