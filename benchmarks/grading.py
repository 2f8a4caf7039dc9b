"""Wrong verdicts and CPU time of the grader, beside math-verify and veRL's prime_math.

    python benchmarks/grading.py DATA --math-verify-python .venv-grading/bin/python

DATA is a folder of JSON Lines files with `gold`, `response` and `label`. prime_math runs response text as Python, so
give it only files you trust. Each measurement is a fresh process, so caches start empty.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

Grader = Callable[[str, str], bool]

# Responses in these files end in a number and have no box.
LAST_NUMBER_FILES = ("gsm8k",)
WARM_UP = (r"So it is $\boxed{\sqrt{52} + y}$.", r"y + 2\sqrt{13}")
ENDLESS = r"\boxed{\sum_{k=1}^{10^{9}} \sin(k^k)}"
HOSTILE = {
    "power tower": r"\boxed{9^{9^{9^{9^{9}}}}}",
    "(10^9)!": r"\boxed{(10^9)!}",
    "2,000 nested braces": r"\boxed{" + "{" * 2000 + "2" + "}" * 2000 + "}",
    "100,000 digits": r"\boxed{" + "7" * 100_000 + "}",
    "100,000 characters of boxes": r"\boxed{2} " * 10_000,
    "100,000 characters of different boxes": "".join(rf"\boxed{{{n}}} " for n in range(10_000, 17_143)),
    "a sum of 10^9 terms": ENDLESS,
}


def load_mathforge(last_number: bool) -> Grader:
    from mathforge_verl.grading import grade

    return lambda response, gold: grade(response, gold, last_number=last_number).correct


def load_math_verify(last_number: bool) -> Grader:
    from math_verify import parse, verify

    # It finds LaTeX only between math delimiters.
    return lambda response, gold: verify(parse(gold if re.search(r"(?<!\\)\$", gold) else f"${gold}$"), parse(response))


def load_prime_math(last_number: bool) -> Grader:
    from verl.utils.reward_score import prime_math

    return lambda response, gold: bool(prime_math.compute_score(response, gold)[0])


GRADERS = {"mathforge": load_mathforge, "math-verify": load_math_verify, "prime_math": load_prime_math}


def cpu_seconds() -> float:
    """Of this process and its workers, living or dead."""
    process = psutil.Process()
    times = process.cpu_times()
    living = sum(sum(child.cpu_times()[:2]) for child in process.children(recursive=True))
    return time.process_time() + times.children_user + times.children_system + living


def measure(name: str, path: Path) -> dict[str, Any]:
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    begun = cpu_seconds()
    grader = GRADERS[name](path.name.startswith(LAST_NUMBER_FILES))
    grader(*WARM_UP)
    started = cpu_seconds()
    verdicts = [grader(row["response"], row["gold"]) for row in rows]
    finished = cpu_seconds()
    wrong = [verdict for verdict, row in zip(verdicts, rows, strict=True) if verdict != row["label"]]
    return {
        "rows": len(rows),
        "wrong": len(wrong),
        "false_accepts": sum(wrong),
        "ms_per_row": 1000 * (finished - started) / len(rows),
        "start_seconds": started - begun,
    }


def measure_in_fresh_processes(python: str, name: str, path: Path, repeats: int) -> dict[str, Any]:
    runs = []
    for _ in range(repeats):
        done = subprocess.run([python, __file__, str(path), "--measure", name], capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{name} failed on {path}:\n{done.stderr}")
        runs.append(json.loads(done.stdout.splitlines()[-1]))
    return {key: statistics.median_high(run[key] for run in runs) for key in runs[0]}


def time_hostile_responses() -> None:
    from mathforge_verl.grading import grade

    print("\n| Hostile response | Verdict of mathforge | Wall ms |\n|---|---|--:|")
    grade(*WARM_UP)
    for name, response in HOSTILE.items():
        begun = time.perf_counter()
        verdict = grade(response, "1")
        print(f"| {name} | {verdict.reason} | {1000 * (time.perf_counter() - begun):.0f} |")


def time_recovery() -> None:
    from mathforge_verl.grading import Reason, grade
    from mathforge_verl.grading.pool import POOL

    begun = time.perf_counter()
    with ThreadPoolExecutor(1000) as threads:
        hung = [threads.submit(grade, ENDLESS, str(n)) for n in range(2 * POOL.size)]
        # Each needs a worker, and no two share a cache entry.
        right = [threads.submit(grade, rf"\boxed{{\sqrt{{{n * n}}}}}", str(n)) for n in range(1000)]
    print(
        f"\nOn {POOL.size} workers, {sum(job.result().reason is Reason.TIMED_OUT for job in hung)} of {len(hung)} hung "
        f"inputs timed out, and {sum(job.result().correct for job in right)} of {len(right)} right answers sent "
        f"behind them scored 1, in {time.perf_counter() - begun:.1f} s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a labelled file, or a folder of them")
    parser.add_argument("--math-verify-python", default=sys.executable, help="see requirements-grading.txt")
    parser.add_argument("--graders", nargs="+", choices=GRADERS, default=list(GRADERS))
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown; prime_math, being slow, runs once")
    parser.add_argument("--measure", choices=GRADERS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure, arguments.data)))
        return
    paths = [arguments.data] if arguments.data.is_file() else sorted(arguments.data.glob("*.jsonl"))
    if not paths:
        sys.exit(f"{arguments.data} holds no .jsonl file.")
    print("| File | Rows | Grader | Wrong | False accepts | CPU ms a row | Start-up CPU s |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for path in paths:
        for name in arguments.graders:
            python = arguments.math_verify_python if name == "math-verify" else sys.executable
            result = measure_in_fresh_processes(python, name, path, 1 if name == "prime_math" else arguments.repeats)
            print(
                f"| {path.stem} | {result['rows']} | {name} | {result['wrong']} | {result['false_accepts']} "
                f"| {result['ms_per_row']:.3f} | {result['start_seconds']:.1f} |",
                flush=True,
            )
    if "mathforge" in arguments.graders:
        time_hostile_responses()
        time_recovery()


if __name__ == "__main__":
    main()
