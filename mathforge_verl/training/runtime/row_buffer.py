"""Stores a step's responses in the queue together. veRL stores each alone, at several milliseconds of CPU."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import transfer_queue as tq
from verl.utils.tensordict_utils import list_of_dict_to_tensordict

Row = dict[str, Any]


class RowBuffer:
    def __init__(self, postprocess: Callable[..., Any]) -> None:
        """Takes over the storing that veRL's `postprocess` does. Ray gives it a copy of its module's names."""
        self._waiting: defaultdict[Any, list[tuple[str, Row, Row]]] = defaultdict(list)
        names = inspect.unwrap(postprocess).__globals__
        names["list_of_dict_to_tensordict"] = list
        names["tq"] = SimpleNamespace(**vars(tq) | {"async_kv_batch_put": self._add})

    async def _add(self, keys: list[str], fields: list[Row], tags: list[Row], partition_id: str) -> None:
        for key, row, tag in zip(keys, fields, tags, strict=True):
            self._waiting[partition_id, _layout(row)].append((key, row, tag))

    async def store(self) -> None:
        while self._waiting:
            (partition, _), entries = self._waiting.popitem()
            keys, rows, tags = map(list, zip(*entries, strict=True))
            await tq.async_kv_batch_put(keys, partition, list_of_dict_to_tensordict(rows), tags)


def _layout(row: Row) -> tuple[Any, ...]:
    """Rows go together if only their vectors' lengths differ."""
    return tuple(
        (name, value.dtype, value.ndim == 1 or value.shape) if isinstance(value, torch.Tensor) else name
        for name, value in row.items()
    )
