"""A step's batch of random tokens, with a chosen share of silent groups."""

from dataclasses import dataclass

import numpy as np

Group = tuple[list[int], list[list[int]], list[float]]  # a prompt, its responses and their rewards

RESPONSES = 8


@dataclass(frozen=True)
class Workload:
    questions: int
    prompt_tokens: int
    response_tokens: int  # the longest; lengths are uniform from a quarter of it
    silent_share: float

    @property
    def silent_groups(self) -> int:
        """One group stays valid, so that there is a gradient to compare."""
        return min(self.questions - 1, round(self.questions * self.silent_share))

    @property
    def longest(self) -> int:
        return self.prompt_tokens + self.response_tokens

    @property
    def micro_batch_tokens(self) -> int:
        return max(self.longest, 8192)

    def groups(self, vocabulary: int) -> list[Group]:
        random = np.random.default_rng(0)

        def tokens(count: int) -> list[int]:
            return random.integers(vocabulary, size=count).tolist()

        groups = []
        for number in range(self.questions):
            lengths = random.integers(max(1, self.response_tokens // 4), self.response_tokens + 1, RESPONSES)
            right = 0 if number < self.silent_groups else random.integers(1, RESPONSES)
            rewards = [float(response < right) for response in range(RESPONSES)]
            groups.append((tokens(self.prompt_tokens), [*map(tokens, lengths)], rewards))
        return groups

    def __str__(self) -> str:
        return (
            f"{self.questions} questions × {RESPONSES} responses, {self.silent_groups} groups silent, "
            f"prompts of {self.prompt_tokens} tokens, responses of up to {self.response_tokens}"
        )
