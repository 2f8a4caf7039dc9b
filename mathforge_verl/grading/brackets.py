"""Splitting LaTeX only where no bracket is open."""

import re
from functools import cache

_OPEN = r"\\begin\{[a-z]+\}|\\\{|[(\[{]"
_CLOSE = r"\\end\{[a-z]+\}|\\\}|[)\]}]"
_BRACKET = re.compile(f"(?P<open>{_OPEN})|{_CLOSE}")
_BRACE = re.compile(r"(?<!\\)(?:(?P<open>\{)|\})")


@cache
def _tokens(separator: str) -> re.Pattern[str]:
    return re.compile(f"(?P<open>{_OPEN})|(?P<close>{_CLOSE})|{separator}")


def split_keeping(text: str, separator: str) -> tuple[list[str], list[str]]:
    """The pieces, and the separators between them. Any bracket closes any other, as in `[0, 1)`."""
    pieces, separators = [], []
    depth = start = 0
    for token in _tokens(separator).finditer(text):
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth = max(0, depth - 1)
        elif depth == 0:
            pieces.append(text[start : token.start()].strip())
            separators.append(token[0])
            start = token.end()
    return [*pieces, text[start:].strip()], separators


def split(text: str, separator: str) -> list[str]:
    return split_keeping(text, separator)[0]


def group_end(text: str, start: int) -> int | None:
    r"""Where the bracket that opens at `start` has closed. Only a brace closes a brace, as in `\text{ (or }`."""
    depth = 0
    for token in (_BRACE if text.startswith("{", start) else _BRACKET).finditer(text, start):
        depth += 1 if token["open"] else -1
        if depth <= 0:
            return token.end()
    return None


def enclosed(text: str) -> tuple[str, str, str] | None:
    """The opening bracket, the inside and the closing bracket, if one pair holds the whole text."""
    opening = _BRACKET.match(text)
    if not opening or not opening["open"] or group_end(text, 0) != len(text):
        return None
    *_, closing = _BRACKET.finditer(text)
    return opening[0], text[opening.end() : closing.start()].strip(), closing[0]


def deepest_nesting(text: str) -> int:
    depth = deepest = 0
    for token in _BRACKET.finditer(text):
        depth = depth + 1 if token["open"] else max(0, depth - 1)
        deepest = max(deepest, depth)
    return deepest
