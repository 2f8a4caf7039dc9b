"""Writes files of problems: whole or not at all, and never over an input."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from mathforge_verl.data.sources import find_sources
from mathforge_verl.errors import MathforgeError

OUTPUT_FORMATS = (".parquet", ".jsonl")


def check_outputs(outputs: Sequence[Path], inputs: Sequence[str], overwrite: bool) -> None:
    """Call it before the work. `inputs` are names as the reader takes them."""
    read = [source.path for name in inputs for source in find_sources(name) if source.path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise MathforgeError(f"The output files must differ, but are {', '.join(map(str, outputs))}.")
    for path in outputs:
        # A new file in a data set's folder would become part of that data set.
        if any(
            path.resolve().is_relative_to(each.resolve()) or (path.exists() and path.samefile(each)) for each in read
        ):
            raise MathforgeError(f"Writing {path} would change an input. Choose another name.")
        if path.is_dir():
            raise MathforgeError(f"{path} is a folder. Name a file.")
        if path.exists() and not overwrite:
            raise MathforgeError(f"{path} exists. Choose another name, or give --overwrite.")


@contextmanager
def drafts(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Temporary files, which take the places of `paths` once all are written."""
    temporary = [path.with_name(f".draft-{os.getpid()}-{path.name}") for path in paths]
    begun = []
    try:
        for draft in temporary:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
            begun.append(draft)
        yield temporary
        for draft, path in zip(temporary, paths, strict=True):
            draft.replace(path)
    except (OSError, pa.ArrowException) as error:
        raise MathforgeError(f"Cannot write {', '.join(map(str, paths))}: {error}") from error
    finally:
        for draft in begun:
            draft.unlink(missing_ok=True)


def write_batches(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    if path.suffix.lower() == ".jsonl":
        write_records(path, (row for batch in batches for row in batch.to_pylist()))
        return
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def write_records(path: Path, records: Iterable[dict[str, Any]]) -> None:
    encode = json.JSONEncoder(default=str).encode
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{encode(record)}\n" for record in records)
