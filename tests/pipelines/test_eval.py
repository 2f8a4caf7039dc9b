from pathlib import Path

import pytest

from mathforge_verl.data.benchmarks import BENCHMARKS, load_benchmarks
from mathforge_verl.data.prompt_format import INSTRUCTION
from mathforge_verl.errors import MathforgeError
from tests.generation.mock_server import asked, completion, error, serving
from tests.pipelines.files import numbered_problems, read_rows

PUBLIC = Path(__file__).parents[3] / "shared/data/benchmarks"


def in_turn(*answers):
    """For --concurrency 1."""
    remaining = iter(answers)
    return lambda _: next(remaining)


def test_metrics_responses_and_grading_again(mathforge):
    numbered_problems(2, "a.jsonl")
    numbered_problems(1, "b.jsonl")
    Path("b.jsonl").write_text(Path("b.jsonl").read_text().replace("Problem", "Other"))
    right, halves = r"\boxed{1}", [r"\boxed{0.5}", r"\boxed{\frac12}"]
    answers = [right, *halves, completion("so 1", "length"), *[right] * 4, *["I get 1"] * 4]
    with serving(in_turn(*answers)) as server:
        command = ["eval", "a.jsonl", "b.jsonl", *server.flags, "--concurrency", "1"]
        results = mathforge(*command)
        text = mathforge(*command, as_json=False)
    assert {(r["temperature"], r["top_p"], r["max_tokens"]) for r in server.requests} == {(0.6, 0.95, 4096)}
    first = results["benchmarks"]["a.jsonl"]
    expected = {"accuracy": 5 / 8, "pass@2": 0.75, "pass@4": 1, "majority": 0.5, "cut_off_share": 1 / 8}
    assert {name: first["metrics"][name] for name in expected} == expected
    assert [(row["right"], row["responses"]) for row in first["per_question"]] == [(1, 4), (4, 4)]
    average = results["average"]
    assert average["accuracy_low"] < average["accuracy"] == 5 / 16 < average["accuracy_high"]
    assert "31.2%" in text and "12 replies (0 new)" in text

    folder = Path(results["folder"])
    (saved,) = read_rows(folder / "results.json")
    assert (saved["format_version"], saved["benchmarks"]) == (1, results["benchmarks"])
    assert mathforge("grade", folder / "responses.jsonl")["accuracy"] == 5 / 12
    assert mathforge("eval", "--regrade", folder)["benchmarks"] == results["benchmarks"]
    assert mathforge("eval", "--regrade", folder, "--last-number")["average"]["accuracy"] == 13 / 16
    assert read_rows(folder / "results.json") == [saved]
    (folder / "responses.jsonl").write_text("".join((folder / "responses.jsonl").read_text().splitlines(True)[1:]))
    mathforge("eval", "--regrade", folder, fails="does not hold the responses")


def test_a_failed_request_lowers_no_accuracy(mathforge):
    numbered_problems(3)
    with serving(lambda request: error(400) if "1" in asked(request) else r"\boxed{1}") as server:
        mathforge("eval", "in.jsonl", *server.flags, "--out", "out", fails="--skip-failed")
        assert not Path("out/results.json").exists()
        text = mathforge("eval", "in.jsonl", *server.flags, "--out", "out", "--skip-failed", as_json=False)
    assert read_rows("out/results.json")[0]["average"]["accuracy"] == 1
    assert "2 of 3" in text and "4 request(s) failed" in text


def test_other_results_are_not_overwritten(mathforge):
    numbered_problems(2)
    with serving(lambda _: "no") as server:
        command = ["eval", "in.jsonl", *server.flags]
        assert mathforge(*command)["folder"] != mathforge(*command, "--samples", "2")["folder"]
        mathforge(*command, "--out", "out", "--samples", "2")
        mathforge(*command, "--out", "out", fails="another evaluation")
        assert mathforge(*command, "--out", "out", "--overwrite")["cost"]["new_replies"] == 4
        mathforge("eval", "out/responses.jsonl", "--out", "out", "--overwrite", *server.flags, fails="no questions")
        numbered_problems(2, "mine/responses.jsonl")
        mathforge("eval", "mine/responses.jsonl", "--out", "mine", "--overwrite", *server.flags, fails="an input")


def test_names_and_suites_bring_the_papers_samples_and_instruction(mathforge):
    for name, known in BENCHMARKS.items():
        numbered_problems(known.questions, f"copies/{name}.jsonl")

    def samples(*names):
        return {each.name: each.samples for each in load_benchmarks(names, Path("copies"))}

    rest = dict.fromkeys(["math500", "minerva", "olympiadbench"], 4)
    assert samples("dgpo", "MATH-500") == {"aime24": 32, "aime25": 32, "amc23": 32, **rest}
    assert samples("adarft") == {"aime24": 8, "amc23": 8, "gsm8k": 4, **rest}
    assert samples("copies/amc23.jsonl", "demo:test") == {"amc23": 32, "demo:test": 4}
    with pytest.raises(MathforgeError, match="aime24 is asked for twice"):
        samples("dgpo", "adarft")

    with serving(lambda _: "no") as server:
        flags = ["--data-dir", "copies", "--limit", "1", "--temperature", "0", *server.flags]
        mathforge("eval", "AIME24", *flags)
        mathforge("eval", "AIME24", *flags, "--instruction", "Go.")
        assert [asked(request).split(" ", 2)[2] for request in server.requests] == [INSTRUCTION, "Go."]
        numbered_problems(29, "copies/aime24.jsonl")
        mathforge("eval", "aime24", *flags, fails="has 29 usable")
        mathforge("eval", "aime26", *flags, fails="The known names are")


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs copies of the benchmarks")
def test_public_copies_load_by_name_with_every_question():
    assert [len(each.problems) for each in load_benchmarks(list(BENCHMARKS), PUBLIC)] == [
        30,
        30,
        40,
        500,
        272,
        675,
        1319,
    ]
