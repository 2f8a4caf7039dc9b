"""`mathforge prepare`."""

import argparse
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from mathforge_verl.data.findings import DROPPABLE, OVER_LONG, OVERLAP, describe, printable
from mathforge_verl.data.prompt_format import INSTRUCTION

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_NEEDS = {OVER_LONG: "prompt lengths (--model, --max-prompt-length)", OVERLAP: "overlap (--benchmark)"}


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "prepare",
        help="check problems and write them in veRL's layout",
        description="Read problems, report what is wrong with them by row, and write them in veRL's layout.",
    )
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help="parquet, JSONL, JSON, CSV, TSV, a pattern, or ORG/NAME[:CONFIG]:SPLIT")
    add("out", type=Path, metavar="OUT", help="a .parquet or .jsonl file; the report goes in OUT.report")
    add("--instruction", default=INSTRUCTION, metavar="TEXT", help="ends each prompt; '' for none (%(default)s)")
    add("--overwrite", action="store_true", help="replace earlier output")
    add("--json", action="store_true", help="print the summary as JSON")

    add = parser.add_argument_group("unusual columns (`a.b` looks inside `a`)").add_argument
    add("--question-key", metavar="KEY", help="the question, as text or as messages")
    add("--gold-key", metavar="KEY", help="the answer, or a solution that ends in a box or in ####")
    add("--id-key", metavar="KEY", help="a unique id (made from the question)")
    add("--original-id-key", metavar="KEY", help="the id of the question that a row rewrites")
    add("--difficulty-key", metavar="KEY", help="difficulty, from 0 to 100")
    add("--decimal-mark", choices=_DECIMAL_MARKS, help="in the answers of a CSV or TSV file")

    add = parser.add_argument_group("checks").add_argument
    add("--benchmark", dest="benchmarks", nargs="+", action="extend", default=[], metavar="IN", help="report overlap")
    add("--model", help="the folder or hub id of the model whose tokenizer measures prompts")
    add("--max-prompt-length", type=int, metavar="TOKENS", help="report prompts longer than this")
    add("--drop", nargs="+", action="extend", default=[], choices=DROPPABLE, help="leave out rows with these findings")

    add = parser.add_argument_group("drawing and splitting").add_argument
    add("--distribution", metavar="NAME", help="skew-easy, skew-difficult, uniform, easy-extreme or hard-extreme")
    add("--size", type=int, metavar="ROWS", help="rows to draw (all; for a distribution, as many as fit up to 10,000)")
    add("--val-size", type=float, metavar="N", help="questions to hold out for validation, or a share below 1")
    add("--val-out", type=Path, metavar="PATH", help="the validation file (NAME.val.parquet beside OUT)")
    add("--seed", type=int, default=0, help="for the draw and the split (%(default)s)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from mathforge_verl.data.columns import Columns
    from mathforge_verl.data.prepare import Plan, prepare

    columns = Columns(
        question=arguments.question_key,
        gold=arguments.gold_key,
        id=arguments.id_key,
        original_id=arguments.original_id_key,
        difficulty=arguments.difficulty_key,
        decimal_mark=_DECIMAL_MARKS.get(arguments.decimal_mark),
    )
    flags = {field.name: getattr(arguments, field.name) for field in fields(Plan) if field.name != "columns"}
    summary = prepare(Plan(columns=columns, **flags))
    print(json.dumps(summary) if arguments.json else "\n".join(map(printable, _lines(summary))))


def _lines(summary: dict[str, Any]) -> list[str]:
    lines = list(summary["notes"])
    for kind, examples in summary["examples"].items():
        count = summary["findings"][kind]
        lines.append(f"{describe(kind, count)} [{kind}]{':' if count == len(examples) else ', such as:'}")
        lines += (
            f"  {each['file']}, row {each['row']}: {each['detail']} ({'left out' if each['left_out'] else 'kept'})"
            for each in examples
        )
    if unchecked := [need for kind, need in _NEEDS.items() if summary["findings"][kind] is None]:
        lines.append(f"Not checked: {', '.join(unchecked)}.")
    not_drawn = f", did not draw {summary['not_drawn']:,}" if summary["not_drawn"] else ""
    lines.append(f"Read {summary['read']:,} rows, left out {summary['left_out']:,}{not_drawn}.")
    lines.append(f"Added the instruction to {summary['instruction_added']:,} prompts that had none.")
    lines += (f"Wrote {rows:,} rows to {path}." for path, rows in summary["written"].items())
    return [*lines, f"Every finding is in {summary['report']}."] if summary["examples"] else lines
