"""A report's figures. Each arm has a colour, a dash, a marker and a number, so that none relies on colour."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from mathforge_verl.data.findings import printable
from mathforge_verl.reports.analysis import ArmSummary, Report
from mathforge_verl.reports.costs import COSTS
from mathforge_verl.reports.curves import Curve

# Okabe and Ito's colours. The three lengths share no factor, so 140 arms differ.
_COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = ("o", "s", "^", "D", "v")
_DASHES = ("-", "--", "-.", ":")
_FILLS = ("#F0E442", "#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#DDDDDD")
_HATCHES = ("", "///", "...", "xxx", "\\\\\\", "---")
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "mathforge", "text.parse_math": False, "hatch.linewidth": 0.4}
_WIDTH, _PANEL_HEIGHT, _LINE_HEIGHT = 10, 3.1, 0.24  # inches
_MARKS_ON_A_LINE = 10

_TRAINING_PANELS = {
    "train/accuracy": "training accuracy",
    "groups/silent_share": "silent groups",
    "train/response_length": "tokens a response",
    "curriculum/target": "target difficulty",
    "curriculum/mean_difficulty": "sampled difficulty",
}


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    svg: bytes


def plots(report: Report) -> Iterator[Plot]:
    bands = "A line is the mean over seeds, and its band runs from the lowest seed to the highest."
    for title, caption, draw in (
        ("Accuracy against cost", f"{bands} A curve that starts to the right has paid for scoring.", accuracy_figure),
        ("During training", f"{bands} Neighbouring steps are averaged.", _training_figure),
        (
            "Gradient mass by difficulty",
            "Each band's share of Σ|A|. A question with no difficulty is placed by its own group's accuracy.",
            lambda report: _bars(report, lambda arm: arm.gradient_mass, "share of the gradient mass"),
        ),
        (
            "Time by stage",
            "The mean step, without validation.",
            lambda report: _bars(report, lambda arm: arm.seconds_by_stage, "seconds a step"),
        ),
    ):
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|constrained_layout")  # The browser's fonts draw the text.
            if figure := draw(report):
                figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
                yield Plot(title, caption, svg.getvalue())


def accuracy_figure(report: Report, costs: Sequence[str] = COSTS) -> Figure | None:
    panels = {cost: [arm.validation.get(cost) for arm in report.arms] for cost in costs}
    figure, axes = _panels(report, panels)
    for cost, axis in axes.items():
        axis.set(xlabel=cost, ylabel="validation accuracy")
        axis.yaxis.set_major_formatter(PercentFormatter(1))
        if report.target is not None:
            axis.axhline(report.target, color="#777777", linewidth=0.8)
            axis.annotate("target", (0.01, report.target), xycoords=("axes fraction", "data"), va="bottom", size=8)
    return figure


def _training_figure(report: Report) -> Figure | None:
    figure, axes = _panels(report, {key: [arm.training.get(key) for arm in report.arms] for key in _TRAINING_PANELS})
    for key, axis in axes.items():
        axis.set(xlabel="steps", ylabel=_TRAINING_PANELS[key])
        if key.endswith(("accuracy", "share")):
            axis.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _panels(report: Report, panels: dict[str, list[Curve | None]]) -> tuple[Figure | None, dict[str, Axes]]:
    if not (panels := {key: curves for key, curves in panels.items() if any(curves)}):
        return None, {}
    rows, labels = (len(panels) + 1) // 2, _labels(report)
    legend_height = _LINE_HEIGHT * (len(labels) + 1) / 2
    figure = Figure((_WIDTH, rows * _PANEL_HEIGHT + legend_height), layout="constrained")
    axes = {key: figure.add_subplot(rows, min(2, len(panels)), place) for place, key in enumerate(panels, 1)}
    for key, axis in axes.items():
        for number, curve in enumerate(panels[key]):
            if curve:
                style = _style(number)
                axis.fill_between(curve.x, curve.lowest, curve.highest, color=style["color"], alpha=0.12, linewidth=0)
                axis.plot(curve.x, curve.mean, markevery=-(-len(curve.x) // _MARKS_ON_A_LINE), **style)
        axis.set_xlim(left=0)
        axis.xaxis.set(major_locator=MaxNLocator(6, integer=True), major_formatter=EngFormatter(sep=""))
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(alpha=0.2)
    handles = [Line2D([], [], **_style(number)) for number in range(len(labels))]
    figure.legend(handles, labels, loc="outside upper center", ncols=2, frameon=False, handlelength=4)
    return figure, axes


def _style(number: int) -> dict[str, Any]:
    colour, marker, dash = (options[number % len(options)] for options in (_COLOURS, _MARKERS, _DASHES))
    return {"color": colour, "marker": marker, "linestyle": dash, "markersize": 4, "linewidth": 1.4}


def _labels(report: Report) -> list[str]:
    names = (textwrap.wrap(printable(arm.name), 56) or [""] for arm in report.arms)
    return [f"{number}. {lines[0]}{' …' * (len(lines) > 1)}" for number, lines in enumerate(names, 1)]


def _bars(report: Report, parts_of: Callable[[ArmSummary], dict[str, float]], unit: str) -> Figure | None:
    rows = {label: parts for label, arm in zip(_labels(report), report.arms, strict=True) if (parts := parts_of(arm))}
    if not rows:
        return None
    figure = Figure((_WIDTH, 1.3 + 1.5 * _LINE_HEIGHT * len(rows)), layout="constrained")
    axis, ends = figure.add_subplot(), [0.0] * len(rows)
    for part, fill, hatch in zip(next(iter(rows.values())), _FILLS, _HATCHES, strict=False):
        widths = [parts[part] for parts in rows.values()]
        axis.barh(list(rows), widths, left=ends, label=part, color=fill, hatch=hatch, edgecolor="black", linewidth=0.4)
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    axis.set(xlabel=unit)
    axis.invert_yaxis()
    axis.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(_FILLS), frameon=False, columnspacing=1, fontsize=9)
    return figure
