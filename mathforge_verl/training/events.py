"""What a running job tells the terminal."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Started:
    done_steps: int
    total_steps: int


@dataclass(frozen=True)
class Logged:
    """A row of metrics.jsonl."""

    metrics: dict[str, float]


Event = Note | Started | Logged
