"""The options that `diagnose` and `simulate` share."""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mathforge_verl.errors import MathforgeError
from mathforge_verl.registry import load_plugins

if TYPE_CHECKING:
    from mathforge_verl.theory.pool import Pool

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def add_pool_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--group-size", type=int, default=8, metavar="G", help="responses a question (default: 8)")
    parser.add_argument("--column", metavar="NAME", help="the column to go by; `a.b` looks inside `a`")
    parser.add_argument(
        "--kind",
        choices=("difficulty", "solve-rate", "solve-percent", "results"),
        help="what it holds: 100 · (1 − solve rate), 0 to 1, 0 to 100, or right and wrong (default: by its name)",
    )
    parser.add_argument("--question", metavar="NAME", help="with a result a row, the column that names its question")
    parser.add_argument("--plugins", nargs="+", default=[], metavar="FILE", help="files that register your own parts")
    parser.add_argument("--plot", type=Path, metavar="PATH", help=f"also draw it, as {', '.join(_PLOT_SUFFIXES)}")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def load_pool(arguments: argparse.Namespace) -> "Pool":
    """Checks --plot too: a bad path should fail before the work, not after it."""
    from mathforge_verl.theory.pool import made_up_pool

    load_plugins(arguments.plugins)
    if plot := arguments.plot:
        if plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise MathforgeError(f"--plot must end in one of {', '.join(_PLOT_SUFFIXES)}, but is {plot}.")
        if plot.is_dir() or not plot.parent.is_dir():
            raise MathforgeError(f"Cannot write {plot}: it must be a file in a folder that exists.")
    if arguments.file is None:
        if arguments.column or arguments.kind or arguments.question:
            raise MathforgeError("--column, --kind and --question need a FILE.")
        return made_up_pool()

    from mathforge_verl.theory.pool_files import read_pool

    return read_pool(arguments.file, arguments.column, arguments.kind, arguments.question)


def present(arguments: argparse.Namespace, result: Any, show: Callable[[Any], None]) -> None:
    if arguments.json:
        print(json.dumps(asdict(result), allow_nan=False))
    else:
        show(result)
    if arguments.plot:
        from mathforge_verl.cli.theory_plots import save_plot

        save_plot(result, arguments.plot)
