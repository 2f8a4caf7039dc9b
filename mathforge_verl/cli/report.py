"""`mathforge report`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mathforge_verl.reports.analysis import Options


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "report",
        help="compare runs, with statistics and plots",
        description="Print how runs compare, and write one HTML page with CSV and JSON beside it. Runs that differ "
        "only in their seed count as repeats. They may be unfinished or simulated.",
    )
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder, or a folder of them")
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html")
    add_analysis_options(parser)
    parser.add_argument("--json", action="store_true", help="print the JSON in place of the tables")
    parser.set_defaults(run=run)


def add_analysis_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--baseline", metavar="ARM", help="a run folder, or a name such as grpo (default: the first)")
    parser.add_argument(
        "--target", type=float, metavar="ACCURACY", help="0 to 1, to count costs up to (default: the baseline's final)"
    )
    parser.add_argument("--at-step", type=int, metavar="N", help="for AdaRFT's extra steps (default: 60%% of the run)")
    parser.add_argument(
        "--scoring-cost",
        nargs=3,
        type=float,
        metavar=("ROLLOUTS", "TOKENS", "SECONDS"),
        help="what the difficulties cost, where the data does not record it",
    )


def check_analysis_options(arguments: argparse.Namespace, page: Path) -> "Options":
    from mathforge_verl.reports.analysis import Options
    from mathforge_verl.reports.files import report_files

    report_files(page)
    return Options(arguments.baseline, arguments.target, arguments.at_step, arguments.scoring_cost)


def run(arguments: argparse.Namespace) -> None:
    write_and_show(arguments, arguments.runs, arguments.out, arguments.json)


def write_and_show(arguments: argparse.Namespace, runs: Sequence[Path], page: Path, as_data: bool = False) -> None:
    from mathforge_verl.cli.terminal import say, show_table
    from mathforge_verl.reports.analysis import analyse
    from mathforge_verl.reports.files import as_json, write_report
    from mathforge_verl.reports.tables import main_tables

    report = analyse(runs, check_analysis_options(arguments, page))
    files = write_report(report, page)
    if as_data:
        print(as_json(report), end="")
        return
    for table in main_tables(report):
        show_table(table.title, table.heads, table.rows, justify="left")
        say(table.caption, style="dim")
    say("\n".join(["", *report.notes, f"Wrote {files[0]}, with {files[1].name} and {files[2].name} beside it."]))
