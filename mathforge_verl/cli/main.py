"""The `mathforge` command."""

import argparse
import signal
import sys
from collections.abc import Sequence

from mathforge_verl.cli import grade, train
from mathforge_verl.errors import MathforgeError

# Each module has `add_parser(commands)`, and imports anything slow only when it runs.
COMMANDS = (train, grade)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mathforge", description="Reinforcement learning on math, on veRL.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(commands)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except MathforgeError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0
