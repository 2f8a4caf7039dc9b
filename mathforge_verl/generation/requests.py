"""What a generator takes and returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True, order=True)
class Sampling:
    max_tokens: int
    temperature: float = 1.0  # 0 is greedy
    top_p: float = 1.0
    top_k: int = -1  # 0 or less keeps every token
    stop_tokens: tuple[int, ...] = ()


@dataclass(frozen=True, order=True)
class Request:
    sampling: Sampling
    prompt: tuple[int, ...]
    seed: int


@dataclass
class Sample:
    """`tokens` ends with a stop token unless the length limit cut it off."""

    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
