"""What each curriculum draws for a simulated model, and how long a draw from a million questions takes.

python benchmarks/curricula.py POOL.parquet ...
"""

import argparse
import time
from pathlib import Path

import numpy as np
from watch import machine

from mathforge_verl.curricula import CURRICULA, Curriculum
from mathforge_verl.theory.curriculum_trial import run_trial
from mathforge_verl.theory.methods import Method
from mathforge_verl.theory.pool import made_up_pool
from mathforge_verl.theory.pool_files import read_pool
from mathforge_verl.theory.simulator import Settings, train

STEPS, MILLION, BATCH = 100, 1_000_000, 1024


def build(name: str, difficulties: np.ndarray, seed: int, **options: int) -> Curriculum:
    return CURRICULA[name](difficulties, seed, **options, **({"steps": STEPS} if name == "linear" else {}))


def trials(name: str, pool: np.ndarray, seeds: int, blind: bool = False, **trial: int) -> np.ndarray:
    """A row a seed: valid share, seen share, mean p(1 − p) and most visits."""
    options = {"responses": trial.get("responses", 8)} if name == "online" else {}
    known = np.full(len(pool), np.nan) if blind else pool
    runs = [run_trial(build(name, known, seed, **options), pool, seed, **trial) for seed in range(seeds)]
    return np.array([list(vars(each).values()) for each in runs])


def curriculum_test(pools: dict[str, np.ndarray], seeds: int) -> None:
    print(f"Simulated, mean of {seeds} seeds: valid groups (worst seed) / pool seen / most visits to a question\n")
    print(f"| Curriculum | {' | '.join(pools)} |\n|---|{'--:|' * len(pools)}")
    for name, blind in [*((name, False) for name in CURRICULA), ("online", True)]:
        results = [trials(name, pool, seeds, blind) for pool in pools.values()]
        cells = [
            f"{r[:, 0].mean():.3f} ({r[:, 0].min():.3f}) / {r[:, 1].mean():.2f} / {r[:, 3].mean():.0f}" for r in results
        ]
        print(f"| {name}{', no difficulties' * blind} | {' | '.join(cells)} |", flush=True)


def awkward_cases(pools: dict[str, np.ndarray], seeds: int) -> None:
    print("\nSimulated: online with no difficulties / uniform\n")
    print(f"| Case | Measure | {' | '.join(pools)} |\n|---|---|{'--:|' * len(pools)}")
    for case, measure, column in (
        ("300 questions", "valid groups", 0),
        ("one epoch", "valid groups", 0),
        ("one epoch", "pool seen", 1),
        ("one response", "mean p(1 − p)", 2),
    ):
        cells = []
        for pool in pools.values():
            trial = {"one epoch": {"steps": len(pool) // 256}, "one response": {"responses": 1}}.get(case, {})
            used = np.random.default_rng(0).choice(pool, 300) if case == "300 questions" else pool
            pair = (trials(name, used, seeds, True, **trial)[:, column].mean() for name in ("online", "uniform"))
            cells.append(" / ".join(f"{value:.3f}" for value in pair))
        print(f"| {case} | {measure} | {' | '.join(cells)} |", flush=True)
    cells = [
        " / ".join(f"{learned(name, pool, seeds):.3f}" for name in ("online", "uniform")) for pool in pools.values()
    ]
    print(f"| one epoch of GRPO, no carry-over | final solve rate | {' | '.join(cells)} |")


def learned(name: str, pool: np.ndarray, seeds: int) -> float:
    """Where nothing carries over, a question that is never drawn is never learned: online's worst case."""
    settings = Settings(steps=len(pool) // 256, batch=256, carry_over=0, curriculum=name, give_difficulties=False)
    runs = (list(train(1 - pool / 100, Method("grpo"), settings, seed)) for seed in range(seeds))
    return float(np.mean([steps[-1].pool_rates_after for steps in runs]))


def draw_times(pool: np.ndarray) -> None:
    print(f"\nMilliseconds to draw {BATCH:,} of {MILLION:,} questions on {machine()}: median / slowest of 20\n")
    print("| Curriculum | At the start | With the whole pool seen |\n|---|--:|--:|")
    random = np.random.default_rng(0)
    difficulties = random.choice(pool, MILLION)

    def step(curriculum: Curriculum, size: int) -> float:
        start = time.perf_counter()
        questions = curriculum.next_batch(size)
        milliseconds = 1000 * (time.perf_counter() - start)
        curriculum.observe(questions, random.binomial(8, 1 - difficulties[questions] / 100), np.full(size, 8))
        curriculum.end_step()
        return milliseconds

    for name in CURRICULA:
        curriculum = build(name, difficulties, 0)
        fresh = [step(curriculum, BATCH) for _ in range(20)]
        # This also ends an epoch, so that the next draw has to shuffle.
        step(curriculum, len(getattr(curriculum, "kept", difficulties)))
        late = [step(curriculum, BATCH) for _ in range(20)]
        print(f"| {name} | {' | '.join(f'{np.median(each):.1f} / {max(each):.1f}' for each in (fresh, late))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pools", nargs="*", metavar="POOL", help="files with solve rates (default: a made-up pool)")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    pools = {Path(file).stem: read_pool(file) for file in arguments.pools} or {"made up": made_up_pool()}
    difficulties = {name: 100 * (1 - pool.solve_rates) for name, pool in pools.items()}
    curriculum_test(difficulties, arguments.seeds)
    awkward_cases(difficulties, arguments.seeds)
    draw_times(next(iter(difficulties.values())))


if __name__ == "__main__":
    main()
