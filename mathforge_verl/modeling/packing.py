"""Lays token sequences out as prefix trees, so that a model computes each shared beginning once.

A row holds a tree in depth-first order. Each token keeps its position in its own sequence and attends only to its
ancestors, so it gets the hidden state that it would get alone. A group's prompt is shared this way, and so are the
system text and any responses that start alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

Tokens = NDArray[np.int64]


@dataclass(frozen=True)
class Packed:
    input_ids: torch.Tensor  # [rows, width]
    position_ids: torch.Tensor  # [rows, width]
    attention_mask: torch.Tensor | None  # [rows, 1, width, width], additive; None when each row is one sequence
    places: list[Tokens]  # for each sequence, where its tokens are in the flattened rows

    @property
    def model_inputs(self) -> dict[str, torch.Tensor | None]:
        return {"input_ids": self.input_ids, "position_ids": self.position_ids, "attention_mask": self.attention_mask}


def pack(sequences: Sequence[Tokens], hidden_size: int, dtype: torch.dtype, device: torch.device) -> Packed:
    """Packs into as many rows as is cheapest: wide rows share more, but attention grows with the square of a row."""
    order, lengths, shared = _sort(sequences)
    row_of = _cheapest_rows(lengths, shared, hidden_size)
    new_tokens = _new_tokens(lengths, shared, row_of)
    rows, width = row_of[-1] + 1, int(np.bincount(row_of, new_tokens).max())

    input_ids = np.zeros(rows * width, dtype=np.int64)
    position_ids = np.zeros(rows * width, dtype=np.int64)
    # A token's descendants follow it, up to this column. Padding attends to itself alone.
    subtree_end = np.tile(np.arange(1, width + 1), rows)
    places: list[Tokens] = list(sequences)
    path, free = np.empty(0, dtype=np.int64), 0
    for number, row, new in zip(order, row_of, new_tokens, strict=True):
        sequence = sequences[number]
        free = max(free, row * width)
        path = np.concatenate([path[: len(sequence) - new], np.arange(free, free + new)])
        free += new
        input_ids[path], position_ids[path], subtree_end[path] = sequence, np.arange(len(path)), free - row * width
        places[number] = path

    def as_rows(flat: Tokens) -> torch.Tensor:
        return torch.from_numpy(flat).view(rows, width).to(device)

    if rows == len(sequences):
        # Padding follows every real token of its row, so plain causal attention never reaches it.
        return Packed(as_rows(input_ids), as_rows(np.tile(np.arange(width), rows)), None, places)
    return Packed(as_rows(input_ids), as_rows(position_ids), _ancestor_mask(as_rows(subtree_end), dtype), places)


def split_by_packed_size(sequences: Sequence[Tokens], max_tokens: int) -> list[list[int]]:
    """Parts that hold at most `max_tokens` once shared tokens count once, with alike sequences together."""
    parts: list[list[int]] = []
    size = 0
    for number, length, shared in zip(*_sort(sequences), strict=True):
        size += length - shared
        if not parts or size > max_tokens:
            parts.append([])
            size = length
        parts[-1].append(number)
    return parts


def _sort(sequences: Sequence[Tokens]) -> tuple[list[int], Tokens, Tokens]:
    """Depth-first order and, in that order, each sequence's length and how much it shares with the one before."""
    order = sorted(range(len(sequences)), key=lambda number: sequences[number].tolist())
    ordered = [sequences[number] for number in order]
    shared = [0, *(_common_length(*neighbours) for neighbours in pairwise(ordered))]
    return order, np.array([len(sequence) for sequence in ordered]), np.array(shared)


def _common_length(first: Tokens, second: Tokens) -> int:
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length


def _new_tokens(lengths: Tokens, shared: Tokens, row_of: Tokens) -> Tokens:
    starts_row = np.diff(row_of, prepend=-1) > 0
    return np.where(starts_row, lengths, lengths - shared)


def _cheapest_rows(lengths: Tokens, shared: Tokens, hidden_size: int) -> Tokens:
    """The row of each sorted sequence."""
    # At about this width, a token's attention under a dense mask costs as much as its linear layers.
    break_even = 3 * hidden_size
    count = len(lengths)

    def cost(row_of: Tokens) -> float:
        rows, width = row_of[-1] + 1, np.bincount(row_of, _new_tokens(lengths, shared, row_of)).max()
        attended = width / 2 if rows == count else width  # Causal kernels skip half the square.
        return rows * width * (1 + attended / break_even)

    new = lengths - shared
    progress = (np.cumsum(new) - new / 2) / (new.sum() + 1)
    row_counts = np.unique(np.geomspace(1, count, 16).round())
    candidates = [np.unique(np.floor(progress * rows), return_inverse=True)[1] for rows in row_counts]
    return min([np.arange(count), *candidates], key=cost)


def _ancestor_mask(subtree_end: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    column = torch.arange(subtree_end.shape[1], device=subtree_end.device)
    query = column[:, None]
    hidden = (query < column) | (query >= subtree_end[:, None, None, :])
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
