"""A table of problems in veRL's layout, each with a unique id."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Problems:
    table: pa.Table
    prompt_key: str = "prompt"

    def __len__(self) -> int:
        return self.table.num_rows

    @property
    def ids(self) -> list[str]:
        return pc.struct_field(self.table["extra_info"], "id").to_pylist()

    @property
    def prompts(self) -> list[list[dict[str, str]]]:
        return self.table[self.prompt_key].to_pylist()

    @property
    def difficulties(self) -> NDArray[np.float64]:
        """NaN where unknown."""
        extra_info = self.table["extra_info"]
        if "difficulty" not in extra_info.type.names:
            return np.full(len(self), np.nan)
        difficulties = pc.struct_field(extra_info, "difficulty")
        if not any(test(difficulties.type) for test in (pa.types.is_integer, pa.types.is_floating)):
            return np.full(len(self), np.nan)  # Labels such as "hard" are no scale.
        return difficulties.cast(pa.float64()).to_numpy()

    def where(self, keep: ArrayLike) -> "Problems":
        return Problems(self.table.filter(pa.array(keep, pa.bool_())), self.prompt_key)

    def hold_out(self, count: int, seed: int) -> tuple["Problems", "Problems"]:
        """The rest, and `count` random prompts. Real pools repeat prompts, so every copy of one leaves together."""
        numbers: dict[str, int] = {}
        prompt_of = np.array([numbers.setdefault(repr(prompt), len(numbers)) for prompt in self.prompts])
        held = np.isin(prompt_of, np.random.default_rng(seed).permutation(len(numbers))[:count])
        return self.where(~held), self.where(held)
