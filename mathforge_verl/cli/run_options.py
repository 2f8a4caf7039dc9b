"""What `train` and `compare` share: their options, and stopping at a checkpoint on a signal."""

import argparse
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


def add_config_options(parser: argparse.ArgumentParser) -> None:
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


def config_sources(arguments: argparse.Namespace) -> tuple[list[str], list[str], str | None]:
    """The arguments of `compose`."""
    script_config = arguments.config_name and str(Path(arguments.config_path, arguments.config_name))
    return arguments.overrides, arguments.config_dir, script_config


@dataclass
class Stopping:
    requested: threading.Event = field(default_factory=threading.Event)
    signals: list[int] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return 128 + self.signals[0]


@contextmanager
def stopping_on_signals(can_checkpoint: Callable[[], bool], say: Callable[[str], None]) -> Iterator[Stopping]:
    """A first signal asks for a checkpoint, if there can be one. Any other leaves the block."""
    stopping = Stopping()

    def on_signal(number: int, _frame: Any) -> None:
        stopping.signals.append(number)
        if stopping.requested.is_set() or not can_checkpoint():
            raise KeyboardInterrupt
        stopping.requested.set()
        say("Stopping after this step, with a checkpoint. Press Ctrl-C again to stop at once.")

    handlers = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with suppress(KeyboardInterrupt):
            yield stopping
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
