"""The run folder: its format, writing and reading."""

from mathforge_verl.runs.folder import RunFolder
from mathforge_verl.storage import FORMAT_VERSION

__all__ = ["FORMAT_VERSION", "RunFolder"]
