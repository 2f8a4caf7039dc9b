"""The tables of `diagnose` and `simulate`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console

from mathforge_verl.cli.terminal import say, show_table
from mathforge_verl.theory.bands import BAND_LABELS, BANDS
from mathforge_verl.theory.diagnosis import Diagnosis, Needed, Shares

if TYPE_CHECKING:
    from mathforge_verl.theory.comparison import Comparison, Estimate


def show_diagnosis(diagnosis: Diagnosis) -> None:
    say(f"{diagnosis.questions:,} questions from {diagnosis.source}")
    say(
        f"Mean solve rate {diagnosis.mean_solve_rate:.1%}; never solved {diagnosis.never_solved:.1%}, "
        f"always solved {diagnosis.always_solved:.1%}."
    )
    _show_silence(diagnosis)
    say("\nThe group size needed")
    say(f"  for a silent share of at most {_sizes(diagnosis.needed_for_silent_share)}")
    say(f"  to keep a share of the gradient of {_sizes(diagnosis.needed_for_gradient_kept)}")
    rows = {
        "(questions)": diagnosis.question_shares,
        **diagnosis.gradient_mass,
        **{f"{name}, G → ∞": shares for name, shares in diagnosis.gradient_mass_limit.items()},
    }
    show_table(
        f"Where the gradient goes at G = {diagnosis.group_size}: share of Σ|A|, by solve rate",
        ["method", *BAND_LABELS, "< 0.1\nor > 0.9"],
        [[name, *_share_cells(shares)] for name, shares in rows.items()],
    )
    for note in diagnosis.notes:
        say(f"\n{note}")
    for warning in diagnosis.warnings:
        say(f"\nWarning: {warning}", style="bold yellow")


def _show_silence(diagnosis: Diagnosis) -> None:
    heads = ["G", "silent", "all wrong", "all right", "gradient\nkept"]
    rows = [
        [str(row.group_size), *map(_percent, (row.silent, row.all_wrong, row.all_right, row.gradient_kept))]
        for row in diagnosis.by_group_size
    ]
    if any(row.subsampled_questions for row in diagnosis.by_group_size):
        heads += ["subsampled\nsilent", "silent at\nraw k/n", "questions"]
        for cells, row in zip(rows, diagnosis.by_group_size, strict=True):
            checked = (row.subsampled_silent, row.raw_rates_silent)
            cells += [*map(_percent, checked), f"{row.subsampled_questions:,}"]
    show_table("Silent groups at each group size", heads, rows)


def _sizes(needs: Iterable[Needed]) -> str:
    return ", ".join(f"{need.share:.0%}: {need.group_size or f'over {need.largest_tried}'}" for need in needs)


def _share_cells(shares: Shares) -> list[str]:
    return [_percent(share) for share in (*shares.bands.values(), shares.extremes)]


def show_comparison(comparison: "Comparison") -> None:
    settings, results = comparison.settings, comparison.methods
    say(comparison.simulation, style="bold")
    say(f"{comparison.questions:,} questions from {comparison.source}")
    say(
        f"{comparison.seeds} seed(s) of {settings.steps:,} steps, {settings.batch:,} questions a step, "
        f"G = {settings.group_size}, learning rate {settings.learning_rate:g}, carry-over {settings.carry_over:g}, "
        f"curriculum {settings.curriculum}. "
        + ("Each step is scaled to GRPO's size." if settings.match_steps else "Steps keep each method's own size.")
    )
    say(
        f"\nPredicted against measured silent share: R² {_fit(comparison.silent_r_squared)} for each step's mean over "
        f"seeds, {_fit(comparison.silent_r_squared_single_runs)} for single runs.\nThe means are off by "
        f"{100 * comparison.silent_rms_error:.2f} points (RMS); sampling alone would give "
        f"{100 * comparison.silent_rms_noise:.2f}."
    )
    show_table(
        "Simulated gradient mass by solve rate when drawn: measured (predicted) % of Σ|A|",
        ["method", *BAND_LABELS],
        [
            [name, *(f"{100 * result.measured_mass[b]:.1f} ({100 * result.predicted_mass[b]:.1f})" for b in BANDS)]
            for name, result in results.items()
        ],
    )
    show_table(
        f"Simulated final solve rate in %, ± the 95% interval over seeds. The {comparison.hardest_questions:,} hardest "
        f"questions started at {100 * comparison.hardest_start:.1f}, the pool at {100 * comparison.pool_start:.1f}.",
        ["method", "hardest", f"minus {next(iter(results))}", "pool", "rollouts"],
        [
            [
                name,
                _interval(result.hardest_solve_rate),
                _interval(result.hardest_minus_first_method, sign="+") if number else "",
                _interval(result.pool_solve_rate),
                f"{result.rollout_cost:.2f}×",
            ]
            for number, (name, result) in enumerate(results.items())
        ],
    )
    for note in comparison.notes:
        say(f"\n{note}")


@contextmanager
def counting_runs(total: int) -> Iterator[Callable[[], None]]:
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Simulating", total=total)
        yield lambda: progress.advance(task)


def _fit(r_squared: float | None) -> str:
    return "undefined" if r_squared is None else f"{r_squared:.4f}"


def _interval(estimate: "Estimate", sign: str = "") -> str:
    margin = "" if estimate.margin is None else f" ± {100 * estimate.margin:.2f}"
    return f"{100 * estimate.mean:{sign}.2f}{margin}"


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{round(share, 9) + 0.0:.1%}"  # Never "-0.0%".
