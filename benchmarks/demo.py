"""The demo's gain in accuracy, wall time and peak memory.

python benchmarks/demo.py --seeds 0 1 2
"""

import argparse
import tempfile

from watch import MATHFORGE, machine, memory, watch

from mathforge_verl.runs import RunFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    print(f"The demo on {machine()}\n")
    print("| Seed | Held-out accuracy before | After | Gain, points | Wall s | Peak GB |\n|--:|--:|--:|--:|--:|--:|")
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            command = [MATHFORGE, "train", "recipe=demo", f"seed={seed}", f"run_dir={folder}", *arguments.overrides]
            sizes: list[int] = []
            seconds = watch(command, lambda process, sizes=sizes: sizes.append(memory(process)), every=1)
            before, *_, after = (
                row["val/accuracy"] for row in RunFolder(folder).read_metrics() if "val/accuracy" in row
            )
        print(
            f"| {seed} | {before:.1%} | {after:.1%} | {100 * (after - before):.1f} "
            f"| {seconds:.0f} | {max(sizes) / 1e9:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
