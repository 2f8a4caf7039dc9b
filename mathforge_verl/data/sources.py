"""What a name can stand for: a file, a pattern, a data set or the demo's questions."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from mathforge_verl.data import demo
from mathforge_verl.data.columns import Columns
from mathforge_verl.data.files import FORMATS, format_of, read_file
from mathforge_verl.data.hub import read_data_set
from mathforge_verl.errors import MathforgeError

_DATA_SET = re.compile(r"(?P<name>[^:]+)(?:(?::(?P<config>[^:]+))?:(?P<split>[^:]*))?")
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")


@dataclass(frozen=True)
class Source:
    name: str  # as messages give it
    data_source: str
    path: Path | None = None  # a file, or a data set's folder
    data_set: tuple[str, str | None, str | None] | None = None  # name, config and split

    def read(self, columns: Columns, notes: list[str]) -> pa.Table:
        if self.data_set:
            table = read_data_set(*self.data_set, columns, notes)
        elif self.path:
            table = read_file(self.path, self.name, columns, notes)
        else:
            table = pa.Table.from_pylist(demo.rows(self.name))
        if not len(table):
            raise MathforgeError("it has no rows.")
        # Metadata from pandas or datasets would describe the columns as they were before ours were added.
        return table.replace_schema_metadata()


def find_sources(name: str) -> list[Source]:
    """Reads nothing. The files that match a pattern come in the order of their names."""
    if name in demo.FILES:
        return [Source(name, name)]
    local = os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser raises for an unknown user.
    files = [local] if Path(local).is_file() else sorted(glob.glob(local, recursive=True))  # noqa: PTH207
    if files := [file for file in files if Path(file).is_file()]:
        return [Source(file, Path(file.removesuffix(".gz")).stem, Path(file)) for file in files]
    if parts := _DATA_SET.fullmatch(local):
        data_set, folder = (parts["name"], parts["config"], parts["split"] or None), Path(parts["name"])
        if folder.is_dir():
            return [Source(name, folder.resolve().name, folder, data_set)]
        # A mistyped path should not wait for the network.
        if _HUB_ID.fullmatch(parts["name"]) and format_of(parts["name"]) not in FORMATS and not folder.parent.exists():
            return [Source(name, parts["name"], data_set=data_set)]
    raise MathforgeError(f"There is no data file at {name}.")
