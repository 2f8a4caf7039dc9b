"""Nested settings under their dotted keys."""

from collections.abc import Iterator, Mapping
from typing import Any


def flatten(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A list counts as one value."""
    for key, value in node.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
