"""Keeps keys and tokens out of what a run writes."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

HIDDEN = "(hidden)"

_SECRET_NAME = re.compile(r"(?i)(api_?key|access_?key(_id)?|secret(_key)?|password|credential|authorization)s?[_\d]*$")
# `prompt_key` and `eos_token` are no secrets, so under these names a value must also look like one.
_MAYBE_SECRET_NAME = re.compile(r"(?i)(token|key)s?[_\d]*$")
_LIKE_A_KEY = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w.+/=-]{7,}|[\w.+/=-]{24,}")
_IN_URL = re.compile(r"(?i)(?<=://)[^/\s:@]*:[^/\s@]+(?=@)|(?:(?<=key=)|(?<=token=))(?=[\w.-]*\d)[\w.-]{7,}")
_SHORTEST = 6  # Shorter values would also match ordinary words and numbers.


def _secret_values(name: str, value: Any) -> list[str]:
    texts = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
    if _SECRET_NAME.search(name):
        return [text for text in texts if len(text) >= _SHORTEST]
    return [text for text in texts if _MAYBE_SECRET_NAME.search(name) and _LIKE_A_KEY.fullmatch(text)]


class Secrets:
    """The secret values of the environment and of `settings`, which are known by their names."""

    def __init__(self, settings: Iterable[tuple[str, Any]] = ()) -> None:
        values = {text for name, value in (*os.environ.items(), *settings) for text in _secret_values(name, value)}
        self._values = sorted(values, key=len, reverse=True)

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        return _IN_URL.sub(HIDDEN, text)

    def hide_in(self, node: Any) -> Any:
        """A copy of nested dicts and lists."""
        if isinstance(node, Mapping):
            return {key: self.hide_in(value) for key, value in node.items()}
        if isinstance(node, list):
            return [self.hide_in(value) for value in node]
        return self.hide(node) if isinstance(node, str) else node
