"""Fills in a prompt to rate, rewrite or judge, and finds the parts of the reply that it asks for."""

import re
from collections.abc import Sequence
from pathlib import Path

from mathforge_verl.data.prompt_format import Messages
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.interface import Reply
from mathforge_verl.grading.extraction import without_thinking
from mathforge_verl.pipelines.prompts import PROMPTS
from mathforge_verl.pipelines.questions import as_prompt


def load_template(name: str, fields: Sequence[str], file: Path | None = None) -> str:
    """Ours, or the user's from `file`."""
    if file is None:
        return PROMPTS[name]
    try:
        template = file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise MathforgeError(f"Cannot read {file} as UTF-8 text: {error}") from error
    if missing := [field for field in fields if f"{{{field}}}" not in template]:
        raise MathforgeError(f"The prompt {file} has no {{{missing[0]}}}.")
    return template


def fill(template: str, **values: object) -> Messages:
    """In one pass, and leaving every other brace alone: both sides are full of LaTeX."""
    return as_prompt(re.sub(rf"\{{({'|'.join(values)})\}}", lambda field: str(values[field[1]]), template))


def spoken(reply: Reply) -> str:
    return without_thinking(reply.text, reply.thinking_open).strip()


def labelled_line(reply: Reply, label: str) -> str | None:
    """What follows the last `label:` on its line. A reply that was cut off might have gone on to change its mind."""
    found = re.findall(rf"(?im)\b{re.escape(label)}[*_ ]*:[*_ ]*(.*)$", spoken(reply))
    return found[-1].strip(" \r*_.`") if found and not reply.truncated else None
