"""Simulates `score`'s stopping rule, taking a pool's difficulties as the true solve rates.

python benchmarks/score_stopping.py POOL.parquet ...
"""

import argparse
from pathlib import Path

import numpy as np

from mathforge_verl.data.reader import read_problems
from mathforge_verl.pipelines.stopping import StoppingRule

SEEDS = 20


def simulate(rates: np.ndarray, rule: StoppingRule, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each question's rollouts, and the error in its solve rate."""
    chance = np.random.default_rng(seed)
    right, rollouts = np.zeros((2, len(rates)), np.int64)
    while (counts := rule.further(right, rollouts)).any():
        right += chance.binomial(counts, rates)
        rollouts += counts
    return rollouts, right / rollouts - rates


def row(name: str, rates: np.ndarray) -> str:
    rollouts, errors = np.stack([simulate(rates, StoppingRule(), seed) for seed in range(SEEDS)], axis=1)
    fixed = np.stack([simulate(rates, StoppingRule(fixed=True), seed)[1] for seed in range(SEEDS)])
    rmse = np.sqrt((errors**2).mean(axis=1))
    return (
        f"| {name} | {rollouts.mean():.1f} | {rollouts.mean() / StoppingRule.most:.1%} | {rmse.mean():.4f} "
        f"| {rmse.max():.4f} | {errors.mean():+.4f} | {np.sqrt((fixed**2).mean()):.4f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pools", nargs="*", metavar="POOL", help="files with extra_info.difficulty")
    pools = parser.parse_args().pools
    print(f"Simulated, {SEEDS} seeds.\n")
    print("| Solve rates | Rollouts a question | Of 128 | RMSE | Worst seed | Bias | RMSE with `--fixed` |")
    print(f"|---|{'--:|' * 6}")
    for pool in pools:
        print(row(Path(pool).stem, 1 - read_problems([pool]).difficulties / 100))
    for rate in (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5):
        print(row(f"all {rate}", np.full(10_000, rate)))


if __name__ == "__main__":
    main()
