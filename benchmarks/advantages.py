"""DGPO's advantages for 8,192 responses of 1,024 tokens, beside veRL's estimators, as veRL's trainer calls them."""

import timeit
from functools import partial

import numpy as np
import torch
from verl.trainer.ppo.core_algos import get_adv_estimator_fn
from watch import machine

GROUP, TOKENS = 8, 1024


def main() -> None:
    print(f"Milliseconds, the least of seven calls, on {machine()}\n")
    print("| Responses | dgpo | grpo_vectorized | grpo | dgpo over grpo_vectorized |\n|--:|--:|--:|--:|--:|")
    torch.manual_seed(0)
    for responses in (256, 8192, 81920):
        lengths = torch.randint(1, TOKENS + 1, (responses, 1))
        batch = {
            "response_mask": (torch.arange(TOKENS) < lengths).long(),
            "token_level_rewards": torch.zeros(responses, TOKENS).scatter(
                1, lengths - 1, torch.rand(responses, 1).round()
            ),
            "index": np.array([f"question {row // GROUP}" for row in range(responses)], dtype=object),
        }
        ours, fastest, usual = (
            1000 * min(timeit.repeat(partial(get_adv_estimator_fn(name), **batch), number=1, repeat=7))
            for name in ("dgpo", "grpo_vectorized", "grpo")
        )
        print(f"| {responses:,} | {ours:.1f} | {fastest:.1f} | {usual:.1f} | {ours / fastest:.2f} |")


if __name__ == "__main__":
    main()
