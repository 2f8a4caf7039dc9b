"""What the grader says about one response."""

from dataclasses import dataclass
from enum import Enum


class Reason(str, Enum):
    CORRECT = "correct"
    WRONG = "wrong"
    NO_ANSWER = "no_answer"
    TIMED_OUT = "timed_out"
    ERROR = "error"
    UNUSABLE_GOLD = "unusable_gold"

    # Python 3.10 and 3.11 format a str enum differently unless told.
    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Verdict:
    reason: Reason
    answer: str | None
    """The answer as the response wrote it, or None if it gave none."""

    @property
    def correct(self) -> bool:
        return self.reason is Reason.CORRECT
