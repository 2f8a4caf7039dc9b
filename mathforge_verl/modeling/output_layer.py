"""Runs a model's output layer only where its logits are needed."""

from dataclasses import dataclass

import numpy as np
import torch

from mathforge_verl.modeling.packing import Tokens


class OutputSelector:
    """A hook on the output layer, so that any scaling or capping that the model applies after it still happens."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._places: torch.Tensor | None = None
        model.get_output_embeddings().register_forward_pre_hook(self._select)  # type: ignore[operator]

    def keep(self, places: torch.Tensor) -> None:
        """Makes the next forward pass return logits of shape [1, len(places), vocabulary]."""
        self._places = places

    def _select(self, _layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> tuple[torch.Tensor] | None:
        places, self._places = self._places, None
        if places is None:
            return None
        return (inputs[0].flatten(0, 1).index_select(0, places).unsqueeze(0),)


@dataclass(frozen=True)
class Predictions:
    """The distinct (place, next token) pairs behind a batch's response tokens."""

    places: torch.Tensor
    labels: torch.Tensor
    of_token: torch.Tensor  # for each response token, in order, the number of its pair

    @classmethod
    def of(cls, places: list[Tokens], responses: list[Tokens], device: torch.device) -> "Predictions":
        """`places` says where each sequence is in the model's flattened input, without its last token."""
        predicting = [path[len(path) - len(response) :] for path, response in zip(places, responses, strict=True)]
        pairs = np.stack([np.concatenate(predicting), np.concatenate(responses)])
        (kept, labels), of_token = np.unique(pairs, axis=1, return_inverse=True)
        return cls(*(torch.tensor(array.ravel(), device=device) for array in (kept, labels, of_token)))
