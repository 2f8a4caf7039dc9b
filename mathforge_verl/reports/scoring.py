"""What it cost to find the difficulties that a run's curriculum used."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from mathforge_verl.data.tables import is_number
from mathforge_verl.runs import RunFolder

Scoring = dict[str, float | None]  # None where it was paid, but not recorded

_FIELDS = {"rollouts": "rollouts", "tokens": "scoring_tokens", "seconds": "scoring_seconds"}
SCORING_COSTS = tuple(_FIELDS)


def scoring_of(folder: RunFolder, settings: Mapping[str, Any]) -> Scoring:
    free: Scoring = dict.fromkeys(_FIELDS, 0.0)
    unknown: Scoring = dict.fromkeys(_FIELDS)
    if settings.get("curriculum.name", "uniform") == "uniform":
        return free
    if not folder.train_data.exists():
        return unknown if settings.get("give_difficulties") else free  # A simulation's setting.

    wanted = ["difficulty", "scored_by", "original_id", *_FIELDS.values()]
    table = pyarrow.parquet.ParquetFile(folder.train_data).read([f"extra_info.{name}" for name in wanted]).flatten()

    def field(name: str) -> Any:
        return table[key] if (key := f"extra_info.{name}") in table.column_names else pa.nulls(len(table))

    def scored_by(method: str) -> Any:
        return pc.starts_with(field("scored_by").cast(pa.string()).fill_null(""), f"{method} ")

    if not is_number(field("difficulty").type) or not pc.any(known := pc.is_finite(field("difficulty"))).as_py():
        return free
    sampled = scored_by("rollouts")
    paid = pc.or_(sampled, scored_by("judge"))
    inherited = pc.and_(pc.is_valid(field("original_id")), pc.is_null(field("scored_by")))
    if not pc.any(paid).as_py() or pc.any(pc.and_not(known, pc.or_(paid, inherited))).as_py():
        return unknown
    charged = {cost: field(name).filter(sampled if cost == "rollouts" else paid) for cost, name in _FIELDS.items()}
    return {cost: None if column.null_count else float(pc.sum(column).as_py() or 0) for cost, column in charged.items()}
