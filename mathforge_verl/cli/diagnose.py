"""`mathforge diagnose`."""

import argparse

from mathforge_verl.cli.pool_options import add_pool_options, load_pool, present


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "diagnose",
        help="predict a pool's silent groups before training",
        description="How many groups will be silent, how large a group is needed, and where the gradient will go.",
    )
    parser.add_argument("file", metavar="FILE", help="difficulties, solve rates, graded responses, or a run folder")
    parser.add_argument("--sizes", type=int, nargs="+", metavar="G", help="sizes to compare (default: 2, 4 ... 128)")
    add_pool_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from mathforge_verl.cli.theory_display import show_diagnosis
    from mathforge_verl.theory.diagnosis import GROUP_SIZES, diagnose

    diagnosis = diagnose(load_pool(arguments), arguments.group_size, arguments.sizes or GROUP_SIZES)
    present(arguments, diagnosis, show_diagnosis)
