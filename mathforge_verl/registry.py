"""Named parts that a config can choose: advantage estimators, question weights and curricula."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from mathforge_verl.errors import MathforgeError

Part = TypeVar("Part")


class Registry(Generic[Part]):
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._parts: dict[str, Part] = {}

    def register(self, name: str) -> Callable[[Part], Part]:
        """A decorator that makes a function or class available as `name`."""

        def add(part: Part) -> Part:
            if name in self._parts:
                raise MathforgeError(f"The {self.kind} '{name}' is already registered.")
            self._parts[name] = part
            return part

        return add

    def __getitem__(self, name: str) -> Part:
        if name not in self._parts:
            raise MathforgeError(f"Unknown {self.kind} '{name}'. Choose from: {', '.join(sorted(self))}.")
        return self._parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)
