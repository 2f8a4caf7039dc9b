import re

from tests.data.files import read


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
