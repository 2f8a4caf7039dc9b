"""Gives every problem a unique id that survives renaming, reordering and converting its file."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mathforge_verl.data.findings import quoted
from mathforge_verl.data.questions import first_with_same, numbered
from mathforge_verl.data.tables import values
from mathforge_verl.errors import MathforgeError


def unique_ids(given: pa.ChunkedArray, keys: NDArray[np.uint64], place: Callable[[int], str]) -> pa.ChunkedArray:
    """An empty id is made from the question. Further rows with one id and one question get `-2`, `-3` and so on."""
    ids = [name or f"q{key:016x}" for name, key in zip(values(given), map(int, keys), strict=True)]
    column = pa.chunked_array([ids], pa.string())
    first = first_with_same(numbered(column))
    repeats = np.flatnonzero(first != np.arange(len(ids))).tolist()
    if not repeats:
        return column
    for row in np.flatnonzero(keys != keys[first])[:1]:
        raise MathforgeError(
            f"Ids must be unique, but {place(first[row])} and {place(row)} are different questions with the id "
            f"{quoted(ids[row])}."
        )
    taken = set(ids)
    copies: dict[str, int] = {}
    for row in repeats:
        name = ids[row]
        while ids[row] in taken:
            copies[name] = copies.get(name, 1) + 1
            ids[row] = f"{name}-{copies[name]}"
    return pa.chunked_array([ids], pa.string())
