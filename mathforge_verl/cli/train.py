"""`mathforge train`."""

import argparse
import signal
import sys
import threading
from pathlib import Path
from typing import Any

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
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument(
        "--config-dir",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder with your own recipe/ or method/ files",
    )
    parser.add_argument("--config-name", "-cn", metavar="NAME", help="a YAML file written for veRL's main_ppo")
    parser.add_argument("--config-path", "-cp", default="", metavar="DIR", help="the folder of that file")
    parser.add_argument("--dry-run", action="store_true", help="check everything and print the plan, but do not train")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from mathforge_verl.cli.training_display import TrainingDisplay
    from mathforge_verl.runs import RunFolder
    from mathforge_verl.training.compose import compose
    from mathforge_verl.training.events import Note
    from mathforge_verl.training.launch import train

    script_config = arguments.config_name and str(Path(arguments.config_path, arguments.config_name))
    config = compose(arguments.overrides, arguments.config_dir, script_config)
    display, stop, signals = TrainingDisplay(), threading.Event(), []

    def on_signal(number: int, _frame: Any) -> None:
        signals.append(number)
        if stop.is_set() or not display.can_checkpoint:
            raise KeyboardInterrupt
        stop.set()
        display.show(Note("Stopping after this step, with a checkpoint. Press Ctrl-C again to stop at once."))

    handlers = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with display:
            train(config, display.show, stop, arguments.dry_run)
    except KeyboardInterrupt:
        pass
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if not signals or (display.reached_the_end and len(signals) == 1 and stop.is_set()):
        display.finish()
        return 0
    folder = RunFolder(config.run_dir)
    step = folder.checkpoints.latest if folder.manifest.exists() else 0
    advice = f"continue from step {step}" if step else "start again: there is no checkpoint yet"
    print(f"Stopped. Run the same command to {advice}.", file=sys.stderr)
    return 128 + signals[0]
