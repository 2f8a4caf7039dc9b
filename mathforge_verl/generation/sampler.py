"""Draws tokens from logits, with one random stream a request."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import TopKLogitsWarper, TopPLogitsWarper

from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.requests import Request, Sample


class Sampler:
    """Builds the samples of requests whose settings differ at most in `max_tokens`, a token at a time."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self.sampling = max(request.sampling for request in requests)
        self._limits = np.array([request.sampling.max_tokens for request in requests])
        self.samples = [Sample() for _ in requests]
        self.live = np.arange(len(requests))  # the requests that need another token
        self._uniforms = np.stack([np.random.default_rng(r.seed).random(self.sampling.max_tokens) for r in requests])
        self._length = 0

    def advance(self, logits: torch.Tensor, row_of: NDArray[np.intp]) -> NDArray[np.int64]:
        """Draws a token for each live request from its row of `logits`. Both arrays have an entry for every request."""
        rows = torch.from_numpy(row_of[self.live]).to(logits.device)
        log_probs = self._process(logits.float()).log_softmax(-1)
        if self.sampling.temperature == 0:
            drawn = log_probs.argmax(-1)[rows]
        else:
            uniforms = torch.from_numpy(self._uniforms[self.live, self._length]).to(logits.device)
            drawn = _invert_cumulative_sum(log_probs, rows, uniforms)
        drawn_log_probs = log_probs[rows, drawn].cpu()
        if drawn_log_probs.isnan().any():
            raise MathforgeError("The model's output is NaN. If training diverged, lower the learning rate.")

        tokens = np.zeros(len(self.samples), dtype=np.int64)
        tokens[self.live] = drawn.cpu().numpy()
        for request, log_prob in zip(self.live, drawn_log_probs.tolist(), strict=True):
            self.samples[request].tokens.append(int(tokens[request]))
            self.samples[request].log_probs.append(log_prob)
        self._length += 1
        goes_on = ~np.isin(tokens[self.live], self.sampling.stop_tokens) & (self._length < self._limits[self.live])
        self.live = self.live[goes_on]
        return tokens

    def _process(self, logits: torch.Tensor) -> torch.Tensor:
        sampling = self.sampling
        if sampling.temperature == 0:
            return logits
        if sampling.temperature != 1:
            logits = logits / sampling.temperature
        if sampling.top_k > 0:
            logits = TopKLogitsWarper(sampling.top_k)(None, logits)
        if sampling.top_p < 1:
            logits = TopPLogitsWarper(sampling.top_p)(None, logits)
        return logits


def _invert_cumulative_sum(log_probs: torch.Tensor, rows: torch.Tensor, uniforms: torch.Tensor) -> torch.Tensor:
    """One search over the rows laid end to end, so that requests that share a row need no copy of it."""
    vocabulary = log_probs.shape[1]
    cumulative = log_probs.exp().flatten().cumsum(0, dtype=torch.float64)
    row_ends = cumulative[vocabulary - 1 :: vocabulary]
    row_starts = torch.cat([row_ends.new_zeros(1), row_ends[:-1]])
    points = torch.lerp(row_starts[rows], row_ends[rows], uniforms)
    return (torch.searchsorted(cumulative, points, right=True) - rows * vocabulary).clamp_(0, vocabulary - 1)
