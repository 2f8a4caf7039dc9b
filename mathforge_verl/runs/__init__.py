"""The run folder: its format, writing and reading."""

from mathforge_verl.runs.folder import FORMAT_VERSION, RunFolder

__all__ = ["FORMAT_VERSION", "RunFolder"]
