"""`mathforge train`."""

import argparse
import signal

_EXAMPLES = """\
groups:
  method=dgpo|grpo|ppo|reinforce_pp   curriculum=uniform|adarft   hardware=gpu|cpu   recipe=demo
keys:
  model_path=  data.train_files=  steps=  seed=  run_dir=  fast_step=  and every key of veRL
examples:
  mathforge train recipe=demo
  mathforge train hardware=cpu model_path=MODEL data.train_files=FILE.parquet method=grpo steps=10
"""


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "train",
        help="train a model",
        description="Train a model with veRL. Settings are Hydra overrides.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument(
        "--config-dir",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder with your own recipe/ or method/ files",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from mathforge_verl.cli.training_display import TrainingDisplay
    from mathforge_verl.training.compose import compose
    from mathforge_verl.training.launch import train

    config = compose(arguments.overrides, arguments.config_dir)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop cleans up as Ctrl-C does.
    with TrainingDisplay() as display:
        train(config, display.show)
        display.finish()
