"""Rewrites, and the rows that they become."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mathforge_verl.data.problems import Problems
from mathforge_verl.data.tables import as_text, fields_of, with_column
from mathforge_verl.pipelines.outputs import with_extra_info
from mathforge_verl.pipelines.questions import Question
from mathforge_verl.pipelines.rewrite_checks import Rejection

# Other columns, such as a solution or a solve rate, describe the original alone.
_INHERITED_COLUMNS = ("data_source", "ability", "reward_model", "agent_name")
_INHERITED_INFO = ("index", "split")


@dataclass
class Rewrite:
    id: str
    aspect: str
    row: int  # of the original
    original_id: str
    question: Question
    gold: str
    text: str = ""
    judgement: str | None = None
    rejection: Rejection | None = None

    def record(self) -> dict[str, Any]:
        """For the file of rejects."""
        lineage = {"id": self.id, "original_id": self.original_id, "aspect": self.aspect}
        texts = {"question": self.question.text, "gold": self.gold, "rewrite": self.text, "judgement": self.judgement}
        return lineage | (self.rejection._asdict() if self.rejection else {}) | texts


def with_rewrites(problems: Problems, rewrites: Sequence[Rewrite], model: str, keep_difficulty: bool) -> pa.Table:
    """Every row of `problems`, and then the rewrites."""
    table, count = problems.table, len(rewrites)
    info = fields_of(table["extra_info"])
    lineage = {
        "original_id": [rewrite.original_id for rewrite in rewrites],
        "aspect": [rewrite.aspect for rewrite in rewrites],
        "rewritten_by": [model] * count,
    }
    none = pa.nulls(len(table), pa.string())
    originals = with_extra_info(table, {name: as_text(info[name]) if name in info else none for name in lineage})
    if not rewrites:
        return originals

    added = originals.take([rewrite.row for rewrite in rewrites])
    inherited = (*_INHERITED_INFO, *(["difficulty"] if keep_difficulty else []))
    fields = {name: pa.nulls(count, column.type) for name, column in info.items() if name not in inherited}
    texts = lineage | {"id": [rewrite.id for rewrite in rewrites]}
    added = with_extra_info(added, fields | {name: pa.array(values, pa.string()) for name, values in texts.items()})
    for name in table.column_names:
        if name not in (*_INHERITED_COLUMNS, "extra_info"):
            prompts = [rewrite.question.replaced_by(rewrite.text) for rewrite in rewrites] if name == "prompt" else None
            column = pa.array(prompts, table[name].type) if prompts else pa.nulls(count, table[name].type)
            added = with_column(added, name, column)
    return pa.concat_tables([originals, added], promote_options="permissive")
