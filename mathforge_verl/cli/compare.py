"""`mathforge compare`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mathforge_verl.cli.report import add_analysis_options, check_analysis_options, write_and_show
from mathforge_verl.cli.run_options import add_config_options, config_sources, stopping_on_signals
from mathforge_verl.errors import MathforgeError

if TYPE_CHECKING:
    from mathforge_verl.training.grid import Grid

_EXAMPLES = """\
examples:
  mathforge compare recipe=demo method=grpo,dgpo seed=0,1,2 run_dir=runs/grid
  mathforge compare recipe=demo curriculum=uniform,online 'seed=range(5)' --at-once 2
"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "compare",
        help="train a grid of settings and seeds, and report on it",
        description="Train every combination of the listed values on one Ray, then write a report. It takes the "
        "settings of train. The same command skips finished runs and continues the others.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_config_options(parser)
    parser.add_argument(
        "--at-once", type=int, metavar="N", help="runs side by side (default: all that the GPUs hold; 1 on this CPU)"
    )
    parser.add_argument("--dry-run", action="store_true", help="check the settings and list the runs, but do not train")
    add_analysis_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from mathforge_verl.cli.training_display import ComparisonDisplay
    from mathforge_verl.runs import RunFolder
    from mathforge_verl.training.comparison import compare
    from mathforge_verl.training.grid import plan_grid

    grid, display = plan_grid(*config_sources(arguments)), ComparisonDisplay()
    check_analysis_options(arguments, grid.folder / "report.html")
    if arguments.baseline:
        _check_baseline(arguments.baseline, grid)
    if arguments.dry_run:
        print(*(config.run_dir for config in grid.runs.values()), sep="\n")
        return 0
    with stopping_on_signals(lambda: display.can_checkpoint, display.say) as stopping, display:
        failures = compare(grid, display.show, stopping.requested, arguments.at_once)
    if stopping.signals:
        print("Stopped. Run the same command to go on.", file=sys.stderr)
        return stopping.exit_code
    try:
        folders = [Path(config.run_dir) for config in grid.runs.values()]
        # The folder of a run that was refused may hold one with other settings.
        ours = [folder for folder in folders if folder.name not in failures or folder.name in display.started]
        if ours := [folder for folder in ours if RunFolder(folder).has_results]:
            write_and_show(arguments, ours, grid.folder / "report.html")
    finally:
        for name, cause in failures.items():
            print(f"error: {name} failed: {cause}", file=sys.stderr)
    if failures:
        print(f"{len(failures)} of {len(grid.runs)} runs failed. The same command tries them again.", file=sys.stderr)
    return int(bool(failures))


def _check_baseline(wanted: str, grid: "Grid") -> None:
    """Before the training, not after it."""
    from mathforge_verl.reports.arms import described
    from mathforge_verl.reports.records import compared_settings
    from mathforge_verl.training.keys import settings_of

    is_folder = wanted in grid.runs or Path(wanted).resolve() in {(grid.folder / name).resolve() for name in grid.runs}
    if not is_folder and not any(
        described(wanted, [compared_settings(settings_of(run)) for run in grid.runs.values()])
    ):
        raise MathforgeError(f"--baseline {wanted} names no method, curriculum, setting or run folder of the grid.")
