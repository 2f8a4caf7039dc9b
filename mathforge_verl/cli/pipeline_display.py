"""Progress and results of `score`, `reformulate` and `eval`."""

import argparse
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from mathforge_verl.data.findings import printable

if TYPE_CHECKING:
    from mathforge_verl.pipelines.asking import Asking

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def asking_with_progress(arguments: argparse.Namespace) -> Iterator["Asking"]:
    """A bar in a terminal, and otherwise a line now and then. Both go to standard error."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from mathforge_verl.pipelines.asking import Asking

    console = Console(stderr=True, markup=False, highlight=False)
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        refresh_per_second=1,
        speed_estimate_period=3600,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task, shown_stage, shown_at = bar.add_task("Starting", total=None), "", 0.0

    def show(stage: str, done: int, total: int) -> None:
        nonlocal shown_stage, shown_at
        if stage != shown_stage:
            bar.reset(task, description=stage, total=total, completed=done)
        bar.update(task, completed=done)
        if stage != shown_stage or time.monotonic() - shown_at > _SECONDS_BETWEEN_LINES:
            shown_stage, shown_at = stage, time.monotonic()
            if not console.is_terminal:
                console.print(f"{stage}: {done:,} of {total:,}")

    with bar if console.is_terminal else nullcontext():
        yield Asking(arguments.seed, arguments.skip_failed, show)


def present(arguments: argparse.Namespace, result: dict[str, Any], lines: Callable[[Any], Iterable[str]]) -> None:
    print(json.dumps(result) if arguments.json else "\n".join(map(printable, [*result["notes"], *lines(result)])))


def cost_line(record: Mapping[str, Any]) -> str:
    cost = record["cost"]
    parts = [f"{cost['replies']:,} replies ({cost['new_replies']:,} new)"]
    if cost["prompt_tokens"] is not None:
        parts.append(f"{cost['prompt_tokens']:,} tokens in and {cost['reply_tokens']:,} out")
    parts.append(f"{cost['seconds']:,.0f} s")
    if cost["price"] is not None:
        parts.append(f"price {cost['price']:,.2f}")
    return f"{record['model']['name']}: {', '.join(parts)}."


def verdict_lines(
    verdicts: Mapping[str, int], last_number: bool, cut_off_share: float, flags: str = "--last-number"
) -> Iterator[str]:
    """What counted as wrong without being a wrong answer."""
    total = sum(verdicts.values())
    if silent := verdicts["no_answer"] / total:
        would_help = not last_number and silent - cut_off_share > 0.5
        hint = f" If they simply end in one, use {flags}." if would_help else ""
        yield f"{silent:.1%} of the responses give no answer.{hint}"
    if undecided := verdicts["timed_out"] + verdicts["error"]:
        yield f"The grader could not decide on {undecided:,} answer(s), which count as wrong."
