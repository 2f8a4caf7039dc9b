"""What a running job tells the terminal."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Started:
    """The first step begins."""

    done_steps: int
    total_steps: int
    saves_checkpoints: bool


@dataclass(frozen=True)
class Logged:
    """A row of metrics.jsonl."""

    metrics: dict[str, float]


@dataclass(frozen=True)
class Ended:
    """A run of a comparison is over."""

    failure: str | None = None
    was_finished: bool = False  # before this command
    was_stopped: bool = False


Event = Note | Started | Logged
