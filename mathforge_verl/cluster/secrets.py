"""Keeps keys and tokens out of what a run writes."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

HIDDEN = "(hidden)"

_SECRET_NAME = re.compile(r"(api_?key|access_key\w*|secret\w*|password|credentials?|authorization)$", re.IGNORECASE)
_TOKEN_NAME = re.compile(r"(^|[._-])(token|key)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)")
# Shorter values would also match ordinary words and numbers.
_SHORTEST = 6
_SHORTEST_TOKEN = 20


def _is_secret(name: str, value: Any) -> bool:
    """`prompt_key` and `eos_token` are no secrets, so in lower case those endings also need a long value."""
    if not isinstance(value, str) or len(value) < _SHORTEST:
        return False
    if _SECRET_NAME.search(name):
        return True
    last = name.rpartition(".")[2]
    return bool(_TOKEN_NAME.search(name)) and (last.isupper() or "token" in last or len(value) >= _SHORTEST_TOKEN)


class Secrets:
    """The secret values of the environment and of `settings`, which are known by their names."""

    def __init__(self, settings: Iterable[tuple[str, Any]] = ()) -> None:
        values = {value for name, value in (*os.environ.items(), *settings) if _is_secret(name, value)}
        self._values = sorted(values, key=len, reverse=True)

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        return _PASSWORD_IN_URL.sub(HIDDEN, text)

    def hide_in(self, node: Any) -> Any:
        """A copy of nested dicts and lists."""
        if isinstance(node, Mapping):
            return {key: self.hide_in(value) for key, value in node.items()}
        if isinstance(node, list):
            return [self.hide_in(value) for value in node]
        return self.hide(node) if isinstance(node, str) else node
