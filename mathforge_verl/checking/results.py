"""One line of the check's report."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Result:
    name: str
    passed: bool | None  # None for a measurement that has no right value
    text: str
    figures: dict[str, float] = field(default_factory=dict)


def gradient_result(name: str, error: float, limit: float) -> Result:
    text = f"the fast step's differs from the plain one's by {error:.1e} (limit {limit:.1e})"
    return Result(name, error <= limit, text, {"error": error, "limit": limit})


def speed_result(name: str, plain: float, fast: float) -> Result:
    text = f"plain {plain:.2f} s, fast {fast:.2f} s: {plain / fast:.2f} times as fast"
    return Result(name, None, text, {"plain_seconds": plain, "fast_seconds": fast})
