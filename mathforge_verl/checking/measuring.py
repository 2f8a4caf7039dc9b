"""Times a step, and compares gradients."""

import math
import statistics
import time
from collections.abc import Callable, Sequence

import torch

_REPEATS = 3


def median_seconds(step: Callable[[], object], device: str) -> float:
    """The step must have run once before."""
    seconds = []
    for _ in range(_REPEATS):
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        step()
        torch.get_device_module(device).synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def difference(found: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> float:
    """The norm of the difference over that of `expected`. NaN, which passes no limit, if there is no gradient."""
    error = sum((ours.float() - theirs).square().sum().item() for ours, theirs in zip(found, expected, strict=True))
    size = sum(tensor.float().square().sum().item() for tensor in expected)
    return math.sqrt(error / size) if size else math.nan
