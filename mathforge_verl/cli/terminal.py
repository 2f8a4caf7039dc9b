"""Text and tables in the terminal, where nothing in a name or a response may act as a command."""

from collections.abc import Iterable, Sequence
from typing import Literal

from rich import box
from rich.console import Console
from rich.table import Table

from mathforge_verl.data.findings import printable

_WIDTH_OF_A_LOG = 200


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:  # rich would fold a table at 80 columns.
        console.width = _WIDTH_OF_A_LOG
    return console


def _lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(text: str, style: str | None = None) -> None:
    _console().print(_lines(text), style=style, soft_wrap=True)


def show_table(
    title: str, heads: Sequence[str], rows: Iterable[Sequence[str]], justify: Literal["left", "right"] = "right"
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for number, head in enumerate(heads):
        table.add_column(head, justify=justify if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_lines, row))
    say(f"\n{title}", style="bold")
    _console().print(table)
