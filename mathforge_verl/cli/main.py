"""The `mathforge` command."""

import argparse
import gc
import io
import signal
import sys
from collections.abc import Sequence

from mathforge_verl.cli import (
    check,
    compare,
    diagnose,
    eval,
    export,
    grade,
    prepare,
    reformulate,
    report,
    score,
    simulate,
    submit,
    train,
)
from mathforge_verl.errors import MathforgeError

# Each module has `add_parser(commands)`, and imports anything slow only when it runs.
COMMANDS = (train, compare, report, submit, export, check, prepare, score, reformulate, eval, grade, diagnose, simulate)
# At Python's 700, a fifth of the time to import torch or read a large file goes on collections that free nothing.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mathforge", description="Reinforcement learning on math, on veRL.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(commands)
    arguments, rest = parser.parse_known_args(argv)
    # argparse ends a list of overrides at the first flag.
    if rest and ("overrides" not in arguments or any(item.startswith("-") for item in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        arguments.overrides += rest
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        return arguments.run(arguments) or 0
    except MathforgeError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 128 + signal.SIGINT
