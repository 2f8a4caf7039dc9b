"""A table of problems in veRL's layout, each with a unique id."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from mathforge_verl.data.questions import question_keys
from mathforge_verl.data.splits import families, held_out


@dataclass(frozen=True)
class Problems:
    table: pa.Table
    prompt_key: str = "prompt"
    notes: tuple[str, ...] = ()  # what the reader inferred or left out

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
        return replace(self, table=self.table.filter(pa.array(keep, pa.bool_())))

    def hold_out(self, count: int, seed: int) -> tuple["Problems", "Problems"]:
        """The rest, and at least `count` random questions. Each leaves with its copies and its rewrites."""
        keys = question_keys(self.table[self.prompt_key])
        held = held_out(keys, families(keys, self.table["extra_info"]), count, seed)
        return self.where(~held), self.where(held)
