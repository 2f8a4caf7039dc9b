"""Overlays the all-correct branch of the silent rate, E[p^32], on DAPO's logged share of fully solved questions.

    python examples/dapo_all_correct.py CURVE.csv --plot dapo.png

CURVE.csv has a header, then a training step and a share from 0 to 1 on each row. Rows that start with # are skipped.
Bay and Yearick (arXiv:2607.00152) digitised such a file from Figure 3b of the DAPO paper (arXiv:2503.14476).
docs/diagnostics.md has the fit to expect.
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import curve_fit

from mathforge_verl.algorithms.groups import Floats
from mathforge_verl.theory import all_right_rate
from mathforge_verl.theory.comparison import NOTICE, r_squared
from mathforge_verl.theory.methods import method_named
from mathforge_verl.theory.pool import made_up_pool
from mathforge_verl.theory.simulator import Settings, train

# DAPO trains on 16 responses a question, and logs the share of questions with 32 right of 32.
TRAINING_GROUP, LOGGED_GROUP = 16, 32

CAVEAT = "Each fit has two free parameters. Any saturating curve fits such data, so a match is not evidence for ours."


def read_curve(file: Path) -> tuple[Floats, Floats]:
    try:
        with file.open(encoding="utf-8-sig", newline="") as stream:
            rows = [row for row in csv.reader(stream) if any(row) and not row[0].startswith("#")]
        if rows and rows[0][0].strip()[:1].isdigit():
            raise ValueError("the header is missing")
        steps, shares = np.array(rows[1:], dtype=np.float64).T
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"Cannot read {file} as a header and two columns of numbers, step and share: {error}")
    in_range = (np.isfinite(steps) & (steps >= 0) & (shares >= 0) & (shares <= 1)).all()
    if not (in_range and len(set(steps)) > 2 and np.ptp(shares)):
        sys.exit(f"{file} needs three or more steps from 0 up, and shares from 0 to 1 that are not all equal.")
    return steps, shares


def simulate_branch() -> Floats:
    """E[p^32] after each step of simulated DAPO, on the harder half of the made-up pool: the curve starts near 0."""
    rates = made_up_pool(4000).solve_rates[:2000]
    settings = Settings(steps=500, batch=128, learning_rate=4, carry_over=0, group_size=TRAINING_GROUP)
    history = [rates, *(step.pool_rates_after for step in train(rates, method_named("dapo"), settings, seed=0))]
    return all_right_rate(history, LOGGED_GROUP).mean(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("curve", type=Path, metavar="CURVE.csv")
    parser.add_argument("--plot", type=Path, metavar="PATH")
    arguments = parser.parse_args()
    steps, shares = read_curve(arguments.curve)
    progress, branch = steps / steps.max(), simulate_branch()

    # `height` is the share of questions that can be learned at all, and `pace` stretches time.
    def simulated(progress: Floats, height: float, pace: float) -> Floats:
        return height * np.interp(progress * pace, np.linspace(0, 1, len(branch)), branch)

    def saturating(progress: Floats, height: float, pace: float) -> Floats:
        return height * (1 - np.exp(-progress * pace))

    figure = Figure(figsize=(10, 5), layout="constrained")
    panel = figure.add_subplot(xlabel="training step", ylabel="share of questions with 32 right of 32")
    panel.plot(steps, shares, "k.", label="the file's curve")
    print(NOTICE)
    # A pace above 1 would run past the end of the simulation.
    for name, model, fastest in (("simulated E[p^32]", simulated, 1), ("generic saturating curve", saturating, np.inf)):
        fitted, _ = curve_fit(model, progress, shares, p0=(shares.max(), 0.5), bounds=(0, (1, fastest)))
        label = f"{name}: R² {r_squared(shares, model(progress, *fitted)):.3f}"
        grid = np.linspace(0, 1, 200)
        panel.plot(grid * steps.max(), model(grid, *fitted), label=label)
        print(label)
    print(CAVEAT)
    if arguments.plot:
        panel.legend(frameon=False)
        panel.set_title(f"{NOTICE}\n{CAVEAT}", fontsize="medium")
        figure.savefig(arguments.plot, dpi=110)


if __name__ == "__main__":
    main()
