"""Which columns give the question, the gold, the id and the difficulty."""

import numpy as np
import pytest

from mathforge_verl.data.columns import Columns
from mathforge_verl.errors import MathforgeError
from tests.data.files import golds, read, save, texts, verl_row

FILLER = [{"problem": f"filler {number}", "answer": "1"} for number in range(200)]


@pytest.mark.parametrize(
    ("gold", "needs_gold"), [(r" \boxed{7} ", True), (7, True), ({"tests": ["a"]}, False), (None, False)]
)
def test_verl_layout_is_kept_exactly(tmp_path, gold, needs_gold):
    prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": " a? "}]
    row = verl_row("", gold, id="x", index=3) | {"prompt": prompt, "answer": "9", "difficulty": 50, "problem": "b"}
    problems = read(save(tmp_path / "a.parquet", [row]), needs_gold=needs_gold)
    assert problems.table.to_pylist() == [row]
    assert problems.table.column_names == list(row)
    assert problems.notes == ()


def test_values_for_the_users_own_reward_never_become_text(tmp_path):
    path = save(tmp_path / "a.jsonl", [verl_row("a", {"tests": [1]}), verl_row("b", {"tests": ["1/2"]})])
    with pytest.raises(MathforgeError, match="reward_model must pass unchanged"):
        read(path, needs_gold=False)


def test_another_layout_comes_out_in_verls_with_its_other_columns(tmp_path):
    problems = read(save(tmp_path / "set.jsonl", [{"question": " 1+1? ", "answer": "Two.\n#### 2", "level": 3}]))
    assert problems.table.to_pylist() == [
        {
            "data_source": "set",
            "prompt": [{"role": "user", "content": "1+1?"}],
            "reward_model": {"style": "rule", "ground_truth": "2"},
            "extra_info": {"id": problems.ids[0]},
            "answer": "Two.\n#### 2",
            "level": 3,
        }
    ]
    assert "questions are from 'question'; gold answers are the text after #### in 'answer'" in problems.notes[0]


@pytest.mark.parametrize(
    ("columns", "gold"),
    [
        ({"answer": "073", "solution": r"\boxed{73}"}, "073"),
        ({"answer": "", "solution": r"So \boxed{\frac{1}{2}}."}, r"\frac{1}{2}"),
        ({"solution": r"\boxed{1} and then $\fbox{[0, 1)}$ cm"}, "[0, 1)"),
        ({"solution": r"It is $\boxed 9$."}, "9"),
        ({"solution": "#### Step 1\nAdd.\n#### Result\n\\boxed{4}"}, "4"),
        ({"solution": r"$2\pi + 1$"}, r"$2\pi + 1$"),
        ({"answer": "Sum it.\n#### 1,000"}, "1,000"),
        ({"answer": "no real solutions"}, "no real solutions"),
        ({"final_answer": ["$2$"], "solution": ["Long."]}, "$2$"),
        ({"answer": 5, "ground_truth": "5"}, "5"),
        ({"reward_model": {"ground_truth": ["5"]}}, "5"),
        ({"reward_model": {"ground_truth": {"solution": r"\boxed{30^\circ}", "target": "30"}}}, r"30^\circ"),
    ],
)
def test_gold_is_found(tmp_path, columns, gold):
    assert golds(read(save(tmp_path / "a.jsonl", [{"problem": "a"} | columns]))) == [gold]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"task": "a"}], "no questions .* Its columns are: 'task'"),
        ([{"problem": "a", "result": 1}], "no gold answers .* --gold-key"),
        ([{"problem": 1, "question": "a", "answer": 1}], "'problem', 'question' hold different questions"),
        ([{"problem": "a", "answer": "B", "final_answer": "5"}], "'answer', 'final_answer' give different answers"),
        ([{"prompt": [1], "answer": 1}], "must be text, or a list of messages"),
        ([verl_row("a", {"tests": "1"})], "must be text or a number"),
        ([verl_row("a") | {"extra_info": "x"}], "must hold named fields"),
        ([verl_row("a"), verl_row("b") | {"prompt": None}], "1 row has no question: row 2"),
        ([verl_row("a"), verl_row(None), verl_row(" "), verl_row("b") | {"prompt": []}], "3 rows have no question"),
        ([verl_row("a"), verl_row("b", " "), verl_row("c", None)], "2 rows have no usable gold answer: row 2"),
        ([{"problem": "a", "solution": "Add them to get 4."}], "worked solution with no box"),
        ([{"problem": "a", "solution": r"\boxed{}. The answer is 4"}], "last box is empty"),
        ([{"problem": "a", "solution": r"\boxed{1}, so \boxed{\frac{1"}], "last box is empty or unclosed"),
        ([{"problem": "a", "answer": ["1", "2"]}], "lists 2 answers"),
        ([verl_row("a", id="x"), verl_row("b", id="x")], "row 1 and row 2 are different questions with the id 'x'"),
    ],
)
def test_problems_that_cannot_be_trained_on_are_explained(tmp_path, rows, message):
    with pytest.raises(MathforgeError, match=message):
        read(save(tmp_path / "a.jsonl", rows))


@pytest.mark.parametrize("answer", [None, " ", r"\text{}", "?", float("nan"), "#N/A", "2-Jan", "so we add it " * 9])
def test_the_odd_unusable_row_is_left_out_and_named(tmp_path, answer):
    problems = read(save(tmp_path / "a.jsonl", [*FILLER, {"problem": "bad", "answer": answer}]))
    assert texts(problems) == [row["problem"] for row in FILLER]
    assert "left out, as 1 row has no usable gold answer: row 201" in problems.notes[-1]


def test_a_bad_file_cannot_hide_behind_a_large_good_one(tmp_path):
    bad = save(tmp_path / "bad.jsonl", [verl_row("a", "")])
    with pytest.raises(MathforgeError, match=r"row 1 of .*bad\.jsonl"):
        read(save(tmp_path / "good.jsonl", FILLER), bad)


def test_unusual_columns_are_named_and_displaced_ones_kept(tmp_path):
    row = {"task": {"text": "a"}, "prompt": "mine", "Result": "5", "uid": 7, "parent": 3, "hard": 4}
    columns = Columns(question="task.text", gold="result", id="uid", original_id="parent", difficulty="hard")
    [found] = read(save(tmp_path / "a.jsonl", [row]), columns=columns).table.to_pylist()
    assert (found["prompt"][0]["content"], found["original_prompt"]) == ("a", "mine")
    assert found["reward_model"]["ground_truth"] == "5"
    assert found["extra_info"] == {"id": "7", "original_id": "3", "difficulty": 4}


def test_prompt_key_names_the_question_column(tmp_path):
    path = save(tmp_path / "a.jsonl", [{"task": "a", "problem": "b", "answer": 1}])
    assert read(path, prompt_key="task").table["task"].to_pylist() == [[{"role": "user", "content": "a"}]]
    with pytest.raises(MathforgeError, match="no single column 'tasks'"):
        read(path, prompt_key="tasks")


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("Difficulty", [0, 99.5], [0, 99.5]),
        ("solved_percentage", [25, None], [75, np.nan]),
        ("difficulty", [50, "#N/A"], [50, np.nan]),
        ("difficulty", [1, 9.5], [np.nan] * 2),
        ("difficulty", [50, 1200], [np.nan] * 2),
        ("difficulty", ["easy", "hard"], [np.nan] * 2),
    ],
)
def test_difficulty_is_taken_only_from_a_scale_of_0_to_100(tmp_path, name, cells, expected):
    problems = read(save(tmp_path / "a.jsonl", [row | {name: cell} for row, cell in zip(FILLER, cells, strict=False)]))
    np.testing.assert_array_equal(problems.difficulties, expected)
    assert name in problems.notes[0]


def test_ids_follow_the_question_and_not_the_file(tmp_path):
    first = read(save(tmp_path / "a.jsonl", FILLER[:3]))
    assert first.ids[0] == "q780f70c6de346731"  # Run folders record ids, so no release may change them.
    assert read(save(tmp_path / "b.parquet", FILLER[::-1])).ids[::-1][:3] == first.ids
    instructed = verl_row("Filler\xa0$0$ " r"Let's think step by step and output the final answer within \boxed{}.")
    assert read(save(tmp_path / "c.jsonl", [instructed])).ids == first.ids[:1]


def test_given_ids_are_kept_and_repeated_questions_numbered(tmp_path):
    path = save(tmp_path / "a.jsonl", [verl_row("a", id=7), verl_row("b", id="7-2"), verl_row("c"), verl_row("c")])
    made = read(path).ids[2]
    assert read(path, path).ids == ["7", "7-2", made, f"{made}-2", "7-3", "7-2-2", f"{made}-3", f"{made}-4"]


def test_files_with_different_columns_are_read_together(tmp_path):
    first = save(tmp_path / "a.parquet", [verl_row("a", 5, difficulty=5) | {"level": 1}])
    second = save(tmp_path / "b.csv", "problem,answer,level\nb,073,Level 2\n")
    both = read(first, second)
    assert (texts(both), golds(both)) == (["a", "b"], ["5", "073"])
    assert both.table.select(["level", "data_source"]).to_pydict() == {
        "level": ["1", "Level 2"],
        "data_source": ["s", "b"],
    }
    np.testing.assert_array_equal(both.difficulties, [5, np.nan])
    with pytest.raises(MathforgeError, match="reward_model must pass unchanged"):
        read(first, second, needs_gold=False)
