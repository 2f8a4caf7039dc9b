"""`mathforge train`."""

import argparse
import sys

from mathforge_verl.cli.run_options import add_config_options, config_sources, stopping_on_signals

_EXAMPLES = """\
groups:
  method=dgpo|grpo|ppo|reinforce_pp|dapo|...   curriculum=uniform|adarft|online|...   hardware=gpu|cpu   recipe=demo|...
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
    add_config_options(parser)
    parser.add_argument("--dry-run", action="store_true", help="check everything and print the plan, but do not train")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from mathforge_verl.cli.training_display import TrainingDisplay
    from mathforge_verl.runs import RunFolder
    from mathforge_verl.training.compose import compose
    from mathforge_verl.training.launch import train

    config, display = compose(*config_sources(arguments)), TrainingDisplay()
    with stopping_on_signals(lambda: display.can_checkpoint, display.say) as stopping, display:
        train(config, display.show, stopping.requested, arguments.dry_run)
    signals = stopping.signals
    if not signals or (display.reached_the_end and len(signals) == 1 and stopping.requested.is_set()):
        display.finish()
        return 0
    folder = RunFolder(config.run_dir)
    step = folder.checkpoints.latest if folder.manifest.exists() else 0
    advice = f"continue from step {step}" if step else "start again: there is no checkpoint yet"
    print(f"Stopped. Run the same command to {advice}.", file=sys.stderr)
    return stopping.exit_code
