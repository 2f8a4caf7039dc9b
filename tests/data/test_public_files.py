"""Public pools and benchmarks load with no flags. Each gold is checked against a reading written for that file."""

import json
import re
from pathlib import Path

import pyarrow.parquet
import pytest

from mathforge_verl.data.distributions import DISTRIBUTIONS
from tests.data.files import golds, read, texts

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs the public files")


def last_box(solution):
    rest = re.split(r"\\(?:boxed|fbox) ?", solution)[-1]
    if not rest.startswith("{"):
        return rest[0]
    depth = 0
    for brace in re.finditer(r"\\.|[{}]", rest):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return rest[1 : brace.start()].strip()
    raise AssertionError(f"unclosed: {rest}")


def ground_truth(row):
    return row["reward_model"]["ground_truth"]


GOLD_OF = {
    "benchmarks/aime24.jsonl": lambda row: row["answer"],
    "benchmarks/aime25.jsonl": lambda row: row["answer"],
    "benchmarks/amc23.jsonl": lambda row: str(int(row["answer"])),
    "benchmarks/gsm8k.jsonl": lambda row: row["answer"].split("#### ")[1],
    "benchmarks/math500.jsonl": lambda row: row["answer"].strip(),
    "benchmarks/minerva_math.jsonl": lambda row: last_box(row["solution"]),
    "benchmarks/olympiadbench.jsonl": lambda row: row["final_answer"][0].strip(),
    "pools/gsm8k_train.jsonl": lambda row: row["answer"].split("#### ")[1],
    "pools/math_train.parquet": lambda row: last_box(ground_truth(row)["solution"]),
    "pools/bigmath_hard_5k.parquet": ground_truth,
    "pools/deepscaler_hard_extreme.parquet": ground_truth,
    "pools/deepscaler_skew_difficult.parquet": ground_truth,
    "pools/deepscaler_skew_easy.parquet": ground_truth,
    "pools/deepscaler_uniform.parquet": ground_truth,
}


@pytest.mark.parametrize("name", GOLD_OF)
def test_questions_and_gold(name):
    if name.endswith(".parquet"):
        rows = pyarrow.parquet.read_table(DATA / name).to_pylist()
    else:
        rows = list(map(json.loads, (DATA / name).read_bytes().splitlines()))
    usable = [row for row in rows if GOLD_OF[name](row).strip() not in ("", "?", r"\quad")]
    problems = read(DATA / name)
    assert golds(problems) == list(map(GOLD_OF[name], usable))
    assert texts(problems) == [
        row["prompt"][0]["content"] if "prompt" in row else row.get("problem", row.get("question")).strip()
        for row in usable
    ]
    assert len(set(problems.ids)) == len(problems) >= len(rows) - 3
    assert any("left out" in note for note in problems.notes) == (len(usable) < len(rows))


@pytest.mark.parametrize("name", ["skew-easy", "skew-difficult", "uniform", "hard-extreme"])
def test_distributions_are_those_of_the_published_pools(name):
    difficulties = read(DATA / "pools" / f"deepscaler_{name.replace('-', '_')}.parquet").difficulties
    for least, greatest, weight in DISTRIBUTIONS[name]:
        assert ((difficulties >= least) & (difficulties <= greatest)).mean() == pytest.approx(weight / 1000, abs=0.006)
