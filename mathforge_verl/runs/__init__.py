"""The run folder: its format, writing and reading."""

from mathforge_verl.runs.files import FORMAT_VERSION
from mathforge_verl.runs.folder import RunFolder

__all__ = ["FORMAT_VERSION", "RunFolder"]
