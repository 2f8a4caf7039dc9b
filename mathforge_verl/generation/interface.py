"""Messages in, text out: what `score`, `reformulate` and `eval` ask of a model, wherever it runs."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mathforge_verl.data.prompt_format import Messages
from mathforge_verl.errors import MathforgeError


@dataclass(frozen=True)
class Decoding:
    max_tokens: int = 4096
    temperature: float = 1.0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not (self.max_tokens >= 1 and 0 <= self.temperature < float("inf") and 0 < self.top_p <= 1):
            raise MathforgeError(
                "Sampling needs a token limit of 1 or more, a temperature of 0 or more, and a top-p above 0 and up to "
                f"1, but they are {self.max_tokens}, {self.temperature} and {self.top_p}."
            )


@dataclass(frozen=True, slots=True)
class Query:
    """One reply is wanted. `messages` go to the model as they are."""

    name: str
    messages: Messages
    seed: int


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: int | None  # None where an endpoint does not count them
    prompt_tokens: int | None
    truncated: bool = False
    thinking_open: bool = False  # the prompt ended in <think>
    ignored: Sequence[str] = ()  # the sampling settings that the endpoint does not take


@dataclass(frozen=True)
class Failure:
    """No reply came, which says nothing about the model."""

    cause: str
    lasting: bool = False  # asking again would not help


Outcomes = list[tuple[Query, Reply | Failure]]


class Generator(Protocol):
    @property
    def settings(self) -> dict[str, Any]:
        """Everything that decides the replies, as JSON values."""

    def dress(self, prompt: Messages) -> Messages:
        """A problem's messages, with the system message and instruction that this model solves problems under."""

    def generate(self, queries: Sequence[Query], stop: threading.Event) -> Iterator[Outcomes]:
        """Outcomes as they finish. Once `stop` is set, only what has begun is finished."""

    def release(self) -> None:
        """Frees the devices. The next `generate` takes them again."""
