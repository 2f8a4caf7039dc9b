"""The folder that a Ray job starts in: the files that it was given, and a script with its keys and its command.

Ray shows a job's entry point and environment variables to whoever lists its jobs, and puts the variables in its
workers' command lines. So both go in files that only the cluster's user can read.
"""

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError

KEYS = ("HF_TOKEN", "WANDB_API_KEY")
OUR_FOLDER = Path(".mathforge")
_SCRIPT, _HUB_TOKEN = OUR_FOLDER / "job.sh", OUR_FOLDER / "hub_token"
ENTRY_POINT = f"exec sh {_SCRIPT}"

# Ray's default is 3. A stopped run finishes its step and saves a checkpoint.
SECONDS_TO_STOP = 1800
_MOST_BYTES = 100 << 20

_NEEDS_THE_PACKAGE = """\
if ! command -v mathforge >/dev/null; then
  echo "error: The cluster's node $(uname -n) has no mathforge command. Install mathforge-verl on every node," \\
    "and start Ray with that environment activated." >&2
  exit 127
fi
"""


@dataclass(frozen=True)
class Bundle:
    arguments: list[str]  # of `mathforge`, on the cluster
    files: Mapping[Path, Path]  # for each place in the folder, the file on this machine
    shown: str  # the command without secrets, for the list of jobs
    left_here: tuple[str, ...] = ()  # inputs on this machine that the cluster has to see for itself

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the job's runtime environment."""
        if (size := sum(file.stat().st_size for file in self.files.values())) > _MOST_BYTES:
            raise MathforgeError(
                f"The job's files have {size >> 20} MiB, above {_MOST_BYTES >> 20}. Put large ones on shared storage."
            )
        (folder / OUR_FOLDER).mkdir()
        for place, file in self.files.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copy(file, folder / place)
            except OSError as error:
                raise MathforgeError(f"Cannot upload {file}: {error.strerror}.") from error

        keys = keys_to_pass()
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in keys.items())
        _write_private(folder / _SCRIPT, f"{_NEEDS_THE_PACKAGE}{exports}exec mathforge {shlex.join(self.arguments)}\n")
        variables = {"RAY_JOB_STOP_WAIT_TIME_S": str(SECONDS_TO_STOP)}
        if "HF_TOKEN" in keys:  # For the workers, which start in their node's copy of the folder.
            _write_private(folder / _HUB_TOKEN, keys["HF_TOKEN"])
            variables["HF_TOKEN_PATH"] = str(_HUB_TOKEN)
        return {"working_dir": str(folder), "env_vars": variables}


def keys_to_pass() -> dict[str, str]:
    return {name: os.environ[name] for name in KEYS if os.environ.get(name)}


def files_under(name: str) -> dict[Path, Path]:
    """A file, or a folder's files, at the same relative places. Hidden ones, such as .env, stay here."""
    path = Path(os.path.relpath(Path(name).expanduser()))
    if ".." in path.parts:
        raise MathforgeError(f"--include {name} is outside the current folder, so it has no place in the job's.")
    if not path.exists():
        raise MathforgeError(f"There is nothing to include at {name}.")
    if path.is_file():
        return {path: path}
    return {
        file: file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part.startswith((".", "__pycache__")) for part in file.relative_to(path).parts)
    }


def _write_private(file: Path, text: str) -> None:
    file.touch(mode=0o600)
    file.write_bytes(os.fsencode(text))
