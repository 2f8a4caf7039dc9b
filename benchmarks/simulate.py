"""The wall time and results of `mathforge simulate` with its defaults, and the wall time of `mathforge diagnose`.

python benchmarks/simulate.py POOL.parquet ...
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from typing import Any

from watch import MATHFORGE, machine


def timed(*arguments: str) -> tuple[float, dict[str, Any]]:
    start = time.perf_counter()
    output = subprocess.check_output([MATHFORGE, *arguments, "--json"])
    return time.perf_counter() - start, json.loads(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pools", nargs="*", metavar="POOL", help="files with solve rates, besides the made-up pool")
    pools = parser.parse_args().pools
    print(
        f"Simulated: 20 seeds of five methods on {machine()}. Each method's cell is the hardest questions' final %.\n"
    )
    for number, file in enumerate([None, *pools]):
        seconds, result = timed("simulate", *filter(None, [file]))
        methods = result["methods"]
        if not number:
            print(f"| Pool | Wall s | Silent R² | Of single runs | Worst mass error, points | {' | '.join(methods)} |")
            print(f"|---|{'--:|' * (4 + len(methods))}")
        error = max(
            abs(m["measured_mass"][b] - m["predicted_mass"][b]) for m in methods.values() for b in m["measured_mass"]
        )
        hardest = " | ".join(f"{100 * method['hardest_solve_rate']['mean']:.1f}" for method in methods.values())
        print(
            f"| {Path(file or 'made up').stem} | {seconds:.0f} | {result['silent_r_squared']:.4f} "
            f"| {result['silent_r_squared_single_runs']:.3f} | {100 * error:.2f} | {hardest} |",
            flush=True,
        )
    if pools:
        print("\n| Pool | diagnose, wall s | Silent at G = 8 |\n|---|--:|--:|")
    for file in pools:
        seconds, result = timed("diagnose", file, "--sizes", "8")
        print(f"| {Path(file).stem} | {seconds:.2f} | {result['by_group_size'][0]['silent']:.1%} |")


if __name__ == "__main__":
    main()
