"""Times `mathforge prepare` on a million rows in each format, and measures its peak memory.

    python benchmarks/prepare.py POOL [--solutions FILE] [--benchmark FILE...]

The rows are POOL's problems over and over. A number in front makes each question different, but for one in a hundred.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
from watch import MATHFORGE, machine

from mathforge_verl.data.columns import named
from mathforge_verl.data.reader import read_problems
from mathforge_verl.data.writer import write_batches

FORMATS = ("parquet", "jsonl", "csv")
_ROWS_AT_ONCE = 10_000


def batches(pool: str, gold_column: str, gold_name: str, count: int) -> Iterator[pa.RecordBatch]:
    problems = read_problems([pool])
    # Without its instruction, so that every prompt has to be extended.
    questions = [prompt[-1]["content"].partition(" Let's think step")[0] for prompt in problems.prompts]
    golds = named(problems.table, gold_column)[1].to_pylist()
    for start in range(0, count, _ROWS_AT_ONCE):
        rows = [row - (row % 100 == 99) for row in range(start, min(count, start + _ROWS_AT_ONCE))]
        yield pa.record_batch(
            {
                "problem": [f"({row}) {questions[row % len(questions)]}" for row in rows],
                gold_name: [golds[row % len(golds)] for row in rows],
                "difficulty": [row % 1001 / 10 for row in rows],
                "source": [f"contest {row % 37}" for row in rows],
            }
        )


def write(path: Path, rows: Iterator[pa.RecordBatch]) -> None:
    first = next(rows)
    every = chain([first], rows)
    if path.suffix != ".csv":
        write_batches(path, first.schema, every)
        return
    with pyarrow.csv.CSVWriter(path, first.schema) as writer:
        for batch in every:
            writer.write_batch(batch)


def measure(case: str, path: Path, *flags: str) -> None:
    """The kernel's own peak, which sampling would miss."""
    command = [MATHFORGE, "prepare", path, path.with_name("out.parquet"), "--overwrite", "--json", "--val-size", "500"]
    begun = time.perf_counter()
    with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"mathforge prepare failed on {case}.")
    seconds, summary = time.perf_counter() - begun, json.loads(output)
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(
        f"| {case} | {path.stat().st_size / 1e6:.0f} | {sum(summary['written'].values()):,} | {seconds:.1f} "
        f"| {usage.ru_utime + usage.ru_stime:.1f} | {gigabytes:.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pool", help="any file of problems")
    parser.add_argument("--solutions", metavar="FILE", help="also time problems whose gold is boxed in a `solution`")
    parser.add_argument("--benchmark", nargs="+", metavar="FILE", help="also time the overlap check")
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=FORMATS)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    cases = [(kind, kind, arguments.pool, "reward_model.ground_truth", "answer", []) for kind in arguments.formats]
    if arguments.benchmark:
        flags = ["--benchmark", *arguments.benchmark]
        cases.append(("parquet, overlap", "parquet", arguments.pool, "reward_model.ground_truth", "answer", flags))
    if arguments.solutions:
        cases.append(("jsonl, boxed solutions", "jsonl", arguments.solutions, "solution", "solution", []))
    print(f"{machine()}\n\n| Input | MB | Rows written | Seconds | CPU seconds | Peak GB |\n|---|---|---|---|---|---|")
    for case, kind, pool, gold_column, gold_name, flags in cases:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"in.{kind}")
            write(path, batches(pool, gold_column, gold_name, arguments.rows))
            measure(case, path, *flags)


if __name__ == "__main__":
    main()
