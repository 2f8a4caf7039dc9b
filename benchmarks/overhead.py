"""What Ray, the queue and veRL cost, on a model so small that it costs nothing itself: start-up, a step, and memory."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from watch import MATHFORGE, REPOSITORY, machine, memory, watch

from mathforge_verl.runs import RunFolder
from tests.end_to_end.harness import tiny_overrides
from tests.tiny import graded_problems, save_tiny_model, write_problems

REPEATS, EARLY_STEP, LAST_STEP = 3, 20, 200


def steps_logged(file: Path) -> int:
    return file.read_bytes().count(b"\n") if file.exists() else 0


def ours(inputs: Path, run: Path, *overrides: str) -> list[object]:
    quiet = ["trainer.val_before_train=false", "trainer.test_freq=-1", "trainer.save_freq=-1"]
    return [MATHFORGE, "train", *tiny_overrides(inputs), *quiet, f"run_dir={run}", *overrides]


def seconds_to_first_step(inputs: Path, plain: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        log, begun, logged = Path(folder, "metrics.jsonl"), time.perf_counter(), []
        command = [sys.executable, REPOSITORY / "tests/end_to_end/plain_verl.py", inputs]
        command = command if plain else ours(inputs, Path(folder), "data.train_batch_size=16", "steps=1")
        watch(command, lambda _: steps_logged(log) and logged.append(time.perf_counter()), folder)
    return logged[0] - begun


def long_run(inputs: Path) -> tuple[float, float, float]:
    """A step's median seconds, and the gigabytes at the early step and at the last."""
    run, gigabytes = RunFolder(inputs / "long"), {}

    def look(process: object) -> None:
        for step in (EARLY_STEP, LAST_STEP):
            if step not in gigabytes and steps_logged(run.metrics) >= step:
                gigabytes[step] = memory(process) / 1e9

    watch(ours(inputs, run.path, "data.train_batch_size=8", f"steps={LAST_STEP + 5}"), look)
    steps = [row["timing_s/step"] + row["timing_s/logging"] for row in run.read_metrics() if row["actor/trained_share"]]
    return statistics.median(steps), gigabytes[EARLY_STEP], gigabytes[LAST_STEP]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_tiny_model((inputs := Path(folder)) / "model")
        write_problems(inputs / "train.parquet", graded_problems(600))
        starts = [[seconds_to_first_step(inputs, plain) for plain in (False, True)] for _ in range(REPEATS)]
        fast, plain = map(statistics.median, zip(*starts, strict=True))
        print(f"On {machine()}\n")
        print(f"To the end of step 1: {fast:.1f} s, and plain veRL {plain:.1f} s: {plain / fast:.2f} times as fast.")
        step, early, late = long_run(inputs)
    print(f"A step of 64 responses with an update: {step:.2f} s.")
    print(f"Memory: {early:.2f} GB at step {EARLY_STEP}, {late:.2f} GB at step {LAST_STEP}: {late / early - 1:+.1%}.")


if __name__ == "__main__":
    main()
