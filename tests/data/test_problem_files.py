import json
import re
from pathlib import Path

import numpy as np
import pytest

from mathforge_verl.data.reader import read_problems
from mathforge_verl.errors import MathforgeError
from tests.tiny import problem, write_problems

POOLS = Path(__file__).parents[3] / "shared" / "data" / "pools"


def read(*paths):
    return read_problems([str(path) for path in paths])


def test_ids_are_kept_or_made_from_file_and_row(tmp_path):
    (tmp_path / "other").mkdir()
    first = write_problems(tmp_path / "a.parquet", [problem("a", id=7, difficulty=5), problem("b", difficulty=None)])
    second = write_problems(tmp_path / "other" / "a.parquet", [problem("c")])
    assert read(first).ids == ["7", "a:1"]
    both = read(first, second)
    assert both.ids == ["7", "a-0:1", "a-1:0"]
    np.testing.assert_array_equal(both.difficulties, [5, np.nan, np.nan])


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("\n", "\n\n")])
def test_json_lines_as_editors_save_them(tmp_path, start, line_end):
    rows = [problem("é?", "073", difficulty=1.5), problem("b", "1,000", difficulty=2)]
    path = tmp_path / "a.jsonl"
    path.write_bytes((start + line_end.join(json.dumps(row, ensure_ascii=False) for row in rows)).encode())
    assert read(path).table.equals(read(write_problems(tmp_path / "a.parquet", rows)).table)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"question": "a"}], "no 'prompt' column .* Its columns are: question"),
        ([problem("a") | {"prompt": "a"}], "list of messages"),
        ([problem("a"), problem("b") | {"prompt": None}], "no prompt. The first is row 1"),
        ([problem("a"), problem(None)], "no prompt. The first is row 1"),
        ([problem("a"), problem("b", " "), problem("c", None)], "2 row.s. have no gold answer. The first is row 1"),
        ([problem("a", {"target": "1"})], "must be text or a number"),
        ([{"prompt": problem("a")["prompt"]}], "no gold answers"),
        ([problem("a", id="x"), problem("b", id="x")], "2 rows .* have 'x'"),
        ([], "no rows"),
    ],
)
def test_a_file_that_cannot_be_trained_on_is_explained(tmp_path, rows, message):
    with pytest.raises(MathforgeError, match=message):
        read(write_problems(tmp_path / "a.parquet", rows))


@pytest.mark.parametrize(("name", "message"), [("a.parquet", "Cannot read"), ("a.xlsx", "not a .parquet or .jsonl")])
def test_other_contents_are_refused(tmp_path, name, message):
    (tmp_path / name).write_text("question,answer")
    with pytest.raises(MathforgeError, match=message):
        read(tmp_path / name)


def test_a_held_out_prompt_leaves_no_copy_behind(tmp_path):
    problems = read(write_problems(tmp_path / "a.parquet", [problem("ab" * (n % 10 + 1)) for n in range(30)]))
    rest, held = problems.hold_out(3, seed=0)
    assert (len(rest), len(held)) == (21, 9)
    assert not any(prompt in rest.prompts for prompt in held.prompts)
    assert problems.hold_out(3, seed=0)[1].ids == held.ids != problems.hold_out(3, seed=1)[1].ids


def test_demo_answers_are_right_and_test_questions_are_new():
    seen = {}
    for file in ("demo:train", "demo:test"):
        problems, seen[file] = read(file), set()
        assert len(set(problems.difficulties)) == 11
        for row in problems.table.to_pylist():
            a, sign, b = re.fullmatch(r"What is (\d+) (.) (\d+)\?", row["prompt"][0]["content"]).groups()
            a, b = int(a), int(b)
            assert row["reward_model"]["ground_truth"] == str({"+": a + b, "-": a - b, "*": a * b}[sign])
            seen[file].add((sign, min(a, b), max(a, b)))
    assert not seen["demo:train"] & seen["demo:test"]


@pytest.mark.skipif(not POOLS.exists(), reason="needs the public pools")
@pytest.mark.parametrize("pool", ["skew_easy", "skew_difficult", "uniform", "hard_extreme"])
def test_real_pools_load_as_they_are(pool):
    problems = read(POOLS / f"deepscaler_{pool}.parquet")
    assert len(set(problems.ids)) == len(problems) >= 9000
    assert 0 <= problems.difficulties.min() <= problems.difficulties.max() <= 100
