"""A key-value cache whose rows can split and end without the rest being copied."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import Cache, DynamicCache

from mathforge_verl.modeling.packing import Tokens


class BranchingCache(Cache):
    """Starts with a left-padded row for each prompt, and has room for `max_rows` rows of `max_new` more tokens."""

    def __init__(self, prefill: DynamicCache, places: list[Tokens], max_rows: int, max_new: int) -> None:
        """`prefill` is the cache of a pass over packed prompts, and `places` says where each prompt is in it."""
        super().__init__(layers=[])
        self._prompt_lengths = np.array([len(path) for path in places])
        self._prompt_end = self._length = int(self._prompt_lengths.max())
        layers: list[Any] = prefill.layers
        states = [tensor for layer in layers for tensor in (layer.keys, layer.values)]
        _, heads, width, head_size = states[0].shape
        self._states = states[0].new_empty(len(states), max_rows, heads, self._length + max_new, head_size)
        # Padding repeats a real token: masked or not, NaN in unset memory would spread.
        padded = np.stack([np.pad(path, (self._length - len(path), 0), mode="edge") for path in places])
        row, column = (torch.from_numpy(part).to(self._states.device) for part in np.divmod(padded, width))
        for target, source in zip(self._states, states, strict=True):
            target[: len(places), :, : self._length] = source[row, :, column].transpose(1, 2)

    def branch(self, parents: NDArray[np.intp]) -> NDArray[np.intp]:
        """Replaces the rows by one for each entry of `parents`, and returns where each is."""
        count = len(parents)
        stays = np.zeros(count, dtype=bool)
        stays[np.unique(parents, return_index=True)[1]] = True
        stays &= parents < count
        rows = parents.copy()
        rows[~stays] = np.setdiff1d(np.arange(count), parents[stays])
        if not stays.all():
            filled = self._states[:, :, :, : self._length]
            filled[:, rows[~stays].tolist()] = filled[:, parents[~stays].tolist()]
        self._prompt_lengths = self._prompt_lengths[parents[np.argsort(rows)]]
        return rows

    def next_inputs(self) -> dict[str, Any]:
        """Makes room for one more token in each row, and returns the model's arguments for it."""
        padding = torch.from_numpy(self._prompt_end - self._prompt_lengths).to(self._states.device)[:, None]
        position_ids = self._length - padding
        self._length += 1
        is_padding = torch.arange(self._length, device=padding.device) < padding
        mask = torch.zeros_like(is_padding, dtype=self._states.dtype).masked_fill_(is_padding, -torch.inf)
        return {"position_ids": position_ids, "attention_mask": mask[:, None, None, :], "past_key_values": self}

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        keys, values = self._states[2 * layer_idx : 2 * layer_idx + 2, : len(key_states), :, : self._length]
        keys[:, :, -1:], values[:, :, -1:] = key_states, value_states
        return keys, values

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._length - 1
