"""The figures of `diagnose` and `simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mathforge_verl.data.findings import printable
from mathforge_verl.errors import MathforgeError
from mathforge_verl.theory.bands import BAND_LABELS, BANDS
from mathforge_verl.theory.diagnosis import Diagnosis

if TYPE_CHECKING:
    from mathforge_verl.theory.comparison import Comparison

_BAND_COLOURS = ("#2c7bb6", "#abd9e9", "#e0e0e0", "#fdae61", "#d7191c")


def save_plot(result: "Diagnosis | Comparison", path: Path) -> None:
    figure = Figure(figsize=(15, 5), layout="constrained")
    title = _draw_diagnosis(figure, result) if isinstance(result, Diagnosis) else _draw_comparison(figure, result)
    figure.suptitle(title, parse_math=False)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    try:
        figure.savefig(path, dpi=110)
    except OSError as error:
        raise MathforgeError(f"Cannot write {path}: {error.strerror}.") from error


def _draw_diagnosis(figure: Figure, diagnosis: Diagnosis) -> str:
    silence, kept, mass = (figure.add_subplot(1, 3, number) for number in (1, 2, 3))
    rows = diagnosis.by_group_size
    sizes = [row.group_size for row in rows]
    silence.plot(sizes, [row.silent for row in rows], "o-", color="black", label="silent")
    silence.plot(sizes, [row.all_wrong for row in rows], "--", color=_BAND_COLOURS[-1], label="all wrong")
    silence.plot(sizes, [row.all_right for row in rows], "--", color=_BAND_COLOURS[0], label="all right")
    if any(row.subsampled_questions for row in rows):
        subsampled = np.array([row.subsampled_silent for row in rows], dtype=float)
        silence.plot(sizes, subsampled, "x", color="green", markersize=9, label="silent, subsampled")
    silence.legend(frameon=False)
    kept.plot(sizes, np.array([row.gradient_kept for row in rows], dtype=float), "o-", color="black")
    for panel, title in ((silence, "Silent groups"), (kept, "Share of GRPO's limiting gradient kept")):
        panel.set_xscale("log", base=2)
        panel.set_xticks(sizes, map(str, sizes))
        panel.set(title=title, xlabel="group size G", ylim=(0, 1.02))
        _in_percent(panel)

    named = {"(questions)": diagnosis.question_shares, **diagnosis.gradient_mass}
    shares = np.array([list(each.bands.values()) for each in named.values()])
    for column, start, label, colour in zip(
        shares.T, (shares.cumsum(axis=1) - shares).T, BAND_LABELS, _BAND_COLOURS, strict=True
    ):
        mass.barh(list(named), column, left=start, label=label, color=colour)
    mass.invert_yaxis()
    mass.set(title=f"Gradient mass by solve rate, G = {diagnosis.group_size}", xlim=(0, 1))
    mass.xaxis.set_major_formatter(PercentFormatter(1))
    mass.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return f"{diagnosis.questions:,} questions from {printable(diagnosis.source)}"


def _draw_comparison(figure: Figure, comparison: "Comparison") -> str:
    silence, mass, hardest = (figure.add_subplot(1, 3, number) for number in (1, 2, 3))
    width = 0.8 / len(comparison.methods)
    for number, (name, result) in enumerate(comparison.methods.items()):
        colour, curves = f"C{number}", result.curves
        steps = np.arange(len(curves.measured_silent) + 1)
        silence.plot(steps[1:], curves.measured_silent, ".", color=colour, markersize=3, alpha=0.6)
        silence.plot(steps[1:], curves.predicted_silent, color=colour, linewidth=1)
        places = np.arange(len(BANDS)) - 0.4 + (number + 0.5) * width
        mass.bar(places, list(result.measured_mass.values()), width, color=colour)
        mass.plot(places, list(result.predicted_mass.values()), "k_")
        label = name if result.rollout_cost == 1 else f"{name} ({result.rollout_cost:.1f}× rollouts)"
        hardest.plot(steps, [comparison.hardest_start, *curves.hardest_solve_rate], color=colour, label=label)
    fit = "" if comparison.silent_r_squared is None else f", R² {comparison.silent_r_squared:.3f}"
    silence.set(title=f"Silent share{fit}\ndots measured, lines predicted", xlabel="step")
    mass.set(title="Gradient mass\nbars measured, dashes predicted", xlabel="solve rate when drawn")
    mass.set_xticks(range(len(BANDS)), BAND_LABELS)
    hardest.set(title=f"Solve rate of the {comparison.hardest_questions:,} hardest questions", xlabel="step")
    hardest.legend(frameon=False)
    for panel in (silence, mass, hardest):
        _in_percent(panel)
    return f"{comparison.simulation}\nMean of {comparison.seeds} seed(s) on {printable(comparison.source)}"


def _in_percent(panel: Axes) -> None:
    panel.yaxis.set_major_formatter(PercentFormatter(1))
