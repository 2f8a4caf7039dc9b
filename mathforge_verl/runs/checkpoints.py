"""veRL's checkpoint folders, of which only a committed one counts. A kill at any moment leaves the last one whole."""

import re
import shutil
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError
from mathforge_verl.storage import flush_to_disk, read_state, write_state

STATE_FILE = "mathforge.json"
ADAPTER_FILE = "adapter_config.json"  # beside the actor's weights, under LoRA

_UNFINISHED = "mathforge.unfinished"


class Checkpoints:
    def __init__(self, folder: Path, run_id: str) -> None:
        self.folder = folder
        self.run_id = run_id
        self._staging = folder / ".mathforge.staging"

    def path(self, step: int) -> Path:
        return self.folder / f"global_step_{step}"

    def _steps(self) -> list[int]:
        names = (re.fullmatch(r"global_step_(\d+)", path.name) for path in self.folder.glob("global_step_*"))
        return sorted(int(name[1]) for name in names if name)

    def whole_steps(self) -> list[int]:
        return [step for step in self._steps() if (self.path(step) / STATE_FILE).exists()]

    @property
    def latest(self) -> int:
        """0 if there is none."""
        return max(self.whole_steps(), default=0)

    def check_all_ours(self) -> None:
        for path in map(self.path, self._steps()):
            state = state_of(path)
            if not (state["run_id"] == self.run_id if state else (path / _UNFINISHED).exists()):
                raise MathforgeError(
                    f"{path} was saved by another run. Choose another run_dir or trainer.default_local_dir; to start "
                    f"from that checkpoint, add trainer.resume_mode=resume_path trainer.resume_from_path={path}"
                )

    def begin(self, step: int) -> None:
        """The folder appears already marked, so that it is never taken for someone else's."""
        if self.path(step).exists():
            raise MathforgeError(f"{self.path(step)} appeared during this run, and is not overwritten.")
        self._staging.mkdir(parents=True, exist_ok=True)
        (self._staging / _UNFINISHED).touch()
        self._staging.rename(self.path(step))

    def commit(self, step: int, state: dict[str, Any], keep: int | None) -> None:
        """Then removes all but the last `keep`."""
        path = self.path(step)
        for file in path.rglob("*"):
            flush_to_disk(file)
        write_state(path / STATE_FILE, {"run_id": self.run_id, **state})
        (path / _UNFINISHED).unlink()
        flush_to_disk(path)
        for old in self.whole_steps()[:-keep] if keep else ():
            self._remove(old)

    def remove_unfinished(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
        for step in set(self._steps()) - set(self.whole_steps()):
            if (self.path(step) / _UNFINISHED).exists():
                self._remove(step)

    def _remove(self, step: int) -> None:
        shutil.rmtree(self.path(step).rename(self._staging))


def state_of(checkpoint: Path) -> dict[str, Any] | None:
    """None for a checkpoint that is unfinished, or that plain veRL saved."""
    return read_state(checkpoint / STATE_FILE) if (checkpoint / STATE_FILE).exists() else None
