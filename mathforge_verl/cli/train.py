"""`mathforge train`."""

import argparse


def add_parser(commands: argparse._SubParsersAction) -> None:
    commands.add_parser("train", help="train a model")
