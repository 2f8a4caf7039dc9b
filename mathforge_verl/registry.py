"""Named parts that a config can choose: advantage estimators, question weights and curricula."""

import sys
from collections.abc import Callable, Iterable, Iterator
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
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


def load_plugins(files: Iterable[str]) -> None:
    """Runs each of the user's files once in this process."""
    for file in map(Path, files):
        name = f"mathforge_plugin:{file.resolve()}".replace(".", "_")
        if name in sys.modules:
            continue
        spec = spec_from_file_location(name, file)
        if not (spec and spec.loader and file.is_file()):
            raise MathforgeError(f"There is no Python file at {file} (plugins).")
        sys.modules[name] = module = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            del sys.modules[name]
            raise MathforgeError(f"Cannot load the plug-in {file}: {type(error).__name__}: {error}") from error
