"""Paths that mean the same to every worker, inside a Ray job too."""

from pathlib import Path

# Ray unpacks a job's working_dir in such a folder on each node, and deletes it after the job.
_RAYS_TEMPORARY_FOLDER = "working_dir_files"


def is_temporary(path: Path) -> bool:
    return _RAYS_TEMPORARY_FOLDER in path.parts


def for_reading(path: str) -> str:
    """Workers have another working directory, but for a Ray job's, of which each node has its own copy."""
    absolute = Path(path).expanduser().absolute()
    return path if is_temporary(absolute) else str(absolute)


def for_writing(path: str) -> Path:
    """In a Ray job's working directory, a relative path starts at the home folder instead."""
    return (Path.home() if is_temporary(Path.cwd()) else Path.cwd()) / Path(path).expanduser()
