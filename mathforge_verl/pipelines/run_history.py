"""How the policy of a training run last did on each question."""

from dataclasses import dataclass

import numpy as np
import pyarrow.parquet

from mathforge_verl.data.problems import Problems
from mathforge_verl.data.questions import question_keys
from mathforge_verl.errors import MathforgeError
from mathforge_verl.pipelines.stopping import Counts
from mathforge_verl.runs import RunFolder

# Visits are counted from the last one back until they hold this many. Older ones describe an earlier policy.
_RECENT_RESPONSES = 8


@dataclass(frozen=True)
class History:
    right: Counts
    responses: Counts  # 0 for a question that the run never drew
    notes: list[str]


def recent_results(run: RunFolder, problems: Problems) -> History:
    """Questions are matched by their text: in another file, an id may stand for another question."""
    rows, manifest = run.read_questions(), run.read_manifest()
    if not rows or not run.train_data.is_file():
        raise MathforgeError(f"The run in {run.path} has not finished a step yet.")
    prompt_key = manifest["settings"].get("data.prompt_key", "prompt")
    trained = Problems(pyarrow.parquet.read_table(run.train_data), prompt_key)
    key_of = dict(zip(trained.ids, question_keys(trained.table[prompt_key]).tolist(), strict=True))
    counts: dict[int, tuple[int, int]] = {}
    for row in reversed(rows):
        right, responses = counts.get(key_of[row["id"]], (0, 0))
        if responses < _RECENT_RESPONSES:
            counts[key_of[row["id"]]] = right + row["right"], responses + row["responses"]
    found = np.array([counts.get(key, (0, 0)) for key in question_keys(problems.table["prompt"]).tolist()])
    if not found.any():
        raise MathforgeError(f"The run in {run.path} drew none of these questions. It trained on {run.train_data}.")
    notes = [f"The run drew {np.count_nonzero(found[:, 1]):,} of the {len(problems):,} questions."]
    if manifest["finished_step"] is None:
        notes.append(f"The run has not finished: this is as of step {rows[-1]['step']}.")
    return History(found[:, 0], found[:, 1], notes)
