"""Generated arithmetic of graded difficulty, read as the files `demo:train` and `demo:test`."""

import operator
import random
from typing import Any

_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}

# Difficulty is a rank for each kind of question, in about the order that the demo's model finds them hard.
_LEVELS = {
    0: ("+", range(1, 10), range(1, 20)),
    10: ("*", range(2, 16), range(2, 16)),
    20: ("+", range(20, 100), range(1, 10)),
    30: ("+", range(20, 50), range(10, 50)),
    40: ("+", range(50, 100), range(10, 100)),
    50: ("+", range(100, 1000), range(1, 10)),
    60: ("-", range(10, 30), range(1, 10)),
    70: ("+", range(100, 1000), range(10, 100)),
    80: ("*", range(16, 100), range(2, 10)),
    90: ("-", range(50, 100), range(10, 50)),
    100: ("*", range(16, 100), range(16, 100)),
}

# Which of each level's questions go in each file.
FILES = {"demo:test": slice(0, 12), "demo:train": slice(12, 100)}


def rows(file: str) -> list[dict[str, Any]]:
    """No test question is in the training file, even with its numbers swapped."""
    return [
        {
            "data_source": "arithmetic",
            "prompt": [{"role": "user", "content": f"What is {first} {sign} {second}?"}],
            "reward_model": {"style": "rule", "ground_truth": str(_OPERATIONS[sign](first, second))},
            "extra_info": {"id": f"{first}{sign}{second}", "difficulty": float(difficulty)},
        }
        for difficulty, (sign, firsts, seconds) in _LEVELS.items()
        for first, second in _operands(firsts, seconds, random.Random(difficulty))[FILES[file]]
    ]


def _operands(firsts: range, seconds: range, chance: random.Random) -> list[tuple[int, int]]:
    pairs: dict[frozenset[int], tuple[int, int]] = {}
    while len(pairs) < max(part.stop for part in FILES.values()):
        pair = chance.choice(firsts), chance.choice(seconds)
        pairs.setdefault(frozenset(pair), pair)
    return list(pairs.values())
