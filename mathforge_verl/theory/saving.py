"""Writes simulated runs as run folders, for `mathforge report`."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import yaml

from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.runs.collection import check_collection, list_runs
from mathforge_verl.storage import locked, write_state
from mathforge_verl.theory.bands import BANDS, band_of, band_shares
from mathforge_verl.theory.pool import Pool
from mathforge_verl.theory.simulator import Settings, Step, starting_rates


class SavedRuns:
    def __init__(
        self, folder: Path, pool: Pool, settings: Settings, names: Sequence[str], seeds: Sequence[int]
    ) -> None:
        self._pool, self._settings = pool, settings
        self._runs = {
            (name, seed): RunFolder(folder / f"{name}-{settings.curriculum}-seed{seed}")
            for seed in seeds
            for name in names
        }
        check_collection(folder)
        if taken := [run.path for run in self._runs.values() if run.path.exists()]:
            raise MathforgeError(f"{taken[0]} exists. Choose another folder for --save.")
        with locked(folder):
            list_runs(folder, [run.path.name for run in self._runs.values()])

    def recording(self, method: str, seed: int, steps: Iterable[Step]) -> Iterator[Step]:
        """Passes the steps on, and writes the run after the last."""
        rows = [{"step": 0, "val/accuracy": starting_rates(self._pool.solve_rates).mean()}]
        for number, step in enumerate(steps, 1):
            rows.append({"step": number, **_metrics(step, self._settings.group_size)})
            yield step
        digest = hashlib.sha256(self._pool.solve_rates.tobytes()).hexdigest()[:16]
        config = asdict(self._settings) | {"seed": seed, "pool": {"source": self._pool.source, "digest": digest}}
        config |= {"method": {"name": method}, "curriculum": {"name": self._settings.curriculum}}
        run = self._runs[method, seed]
        with locked(run.path):
            run.write_config(yaml.safe_dump(config))
            run.add_metrics(*rows)
            manifest = {"run_id": uuid.uuid4().hex, "simulated": True, "checkpoints": "checkpoints"}
            write_state(run.manifest, manifest | {"finished_step": len(rows) - 1, "settings": {"simulated": True}})


def _metrics(step: Step, size: int) -> dict[str, float]:
    shares = band_shares(band_of(step.drawn_rates), step.mass)
    return {
        "val/accuracy": step.pool_rates_after.mean(),
        "train/accuracy": step.right.mean() / size,
        "train/responses": len(step.right) * size,
        "groups/silent_share": ((step.right == 0) | (step.right == size)).mean(),
        "curriculum/mean_difficulty": 100 * (1 - step.drawn_rates.mean()),
        **{f"gradient_mass/{band}": share for band, share in zip(BANDS, shares, strict=True)},
    }
