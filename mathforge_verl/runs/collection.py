"""A folder of run folders, as `compare` and `simulate` write it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs.folder import RunFolder
from mathforge_verl.storage import read_state, write_state

_LIST = "runs.json"


def check_collection(folder: Path) -> None:
    if RunFolder(folder).manifest.exists():
        raise MathforgeError(f"{folder} holds a single run. Choose another folder for several.")


def list_runs(folder: Path, names: Sequence[str], marks: Mapping[str, str] | None = None) -> None:
    """Records their order, since a report takes the first as its baseline."""
    listed = _read_list(folder)
    runs = list(dict.fromkeys([*listed["runs"], *names]))
    write_state(folder / _LIST, {"runs": runs, "marks": listed["marks"] | dict(marks or {})})


def marked_runs(folder: Path) -> dict[str, str]:
    return _read_list(folder)["marks"]


def _read_list(folder: Path) -> dict[str, Any]:
    return {"runs": [], "marks": {}} | (read_state(folder / _LIST) if (folder / _LIST).exists() else {})


def runs_in(path: Path) -> list[RunFolder]:
    """The run at `path`, or those directly inside it."""
    if RunFolder(path).manifest.is_file():
        return [RunFolder(path)]
    if not path.is_dir():
        raise MathforgeError(f"There is no run folder at {path}.")
    names = dict.fromkeys(
        [*_read_list(path)["runs"], *sorted(child.name for child in path.iterdir() if child.is_dir())]
    )
    if not (runs := [run for name in names if (run := RunFolder(path / name)).manifest.is_file()]):
        raise MathforgeError(f"{path} is not a run folder and holds none: there is no {RunFolder(path).manifest.name}.")
    return runs
