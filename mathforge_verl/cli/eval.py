"""`mathforge eval`."""

import argparse
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mathforge_verl.cli import model_options as options
from mathforge_verl.cli.pipeline_display import asking_with_progress, cost_line, present, verdict_lines
from mathforge_verl.errors import MathforgeError


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "eval",
        help="measure a model, a run or an endpoint on benchmarks",
        description="Sample responses with the papers' settings, grade them, and report accuracy with its interval.",
    )
    add = parser.add_argument
    add(
        "benchmarks",
        nargs="*",
        metavar="BENCHMARK",
        help="a suite (dgpo, the default, or adarft); aime24, aime25, amc23, math500, minerva, olympiadbench or gsm8k; "
        "or any file of problems",
    )
    add("--data-dir", type=Path, metavar="DIR", help="files such as aime24.jsonl, in place of the hub")
    add("--samples", type=options.at_least(1), metavar="N", help="a question (4; for AIME and AMC 32, or adarft's 8)")
    add("--out", type=Path, metavar="DIR", help="for results and responses (under evals/, or under RUN/evals/)")
    add("--regrade", type=Path, metavar="DIR", help="grade an evaluation's saved responses again, with no model")
    options.add_model_options(parser, temperature="0.6", top_p=0.95)
    options.add_solving_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from mathforge_verl.data.benchmarks import load_benchmarks
    from mathforge_verl.pipelines.eval_results import regrade
    from mathforge_verl.pipelines.evaluate import PAPERS_DECODING, evaluate

    if arguments.regrade:
        options.refuse_unused(arguments, ("model", "samples", "limit", "data_dir"), "does not apply to --regrade")
        if arguments.benchmarks:
            raise MathforgeError("--regrade grades all that was saved, and takes no benchmark.")
        present(arguments, regrade(arguments.regrade, arguments.last_number, arguments.out), _lines)
        return
    choice = options.model_choice(arguments, PAPERS_DECODING.temperature)
    benchmarks = load_benchmarks(arguments.benchmarks or ["dgpo"], arguments.data_dir)
    flags = {name: getattr(arguments, name) for name in ("out", "samples", "limit", "last_number", "overwrite")}
    with asking_with_progress(arguments) as asking:
        results = evaluate(benchmarks, choice, asking, **flags)
    present(arguments, results, _lines)


def _lines(results: dict[str, Any]) -> Iterator[str]:
    benchmarks = results["benchmarks"]
    rows = [["", "questions", "samples", "accuracy", "95% interval", "pass@k", "majority", "tokens", "cut off"]]
    for name, each in benchmarks.items():
        part = f" of {each['questions_in_source']:,}" * (each["questions"] < each["questions_in_source"])
        rows.append([name, f"{each['questions']:,}{part}", str(each["samples"]), *_cells(each["metrics"])])
    if len(benchmarks) > 1:
        rows.append(["average", "", "", *_cells(results["average"])])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    yield from ("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
    verdicts: Counter[str] = Counter()
    for each in benchmarks.values():
        verdicts.update(each["verdicts"])
    regrade = f"--regrade {shlex.quote(results['folder'])} --last-number"
    yield from verdict_lines(verdicts, results["last_number"], results["average"]["cut_off_share"], regrade)
    if "regraded_from" not in results:
        yield cost_line(results)
    yield f"Results and responses are in {results['folder']}."


def _cells(metrics: dict[str, float]) -> list[str]:
    k = max(int(name[5:]) for name in metrics if name.startswith("pass@") and name[5:].isdigit())
    return [
        f"{metrics['accuracy']:.1%}",
        f"{100 * metrics['accuracy_low']:.1f} to {100 * metrics['accuracy_high']:.1f}",
        f"{metrics[f'pass@{k}']:.1%} @{k}",
        f"{metrics['majority']:.1%}",
        f"{metrics['mean_tokens']:,.0f}" if "mean_tokens" in metrics else "?",
        f"{metrics['cut_off_share']:.1%}",
    ]
