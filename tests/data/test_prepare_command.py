import json
from pathlib import Path

import pytest

from mathforge_verl.cli.main import main
from mathforge_verl.data.prompt_format import INSTRUCTION
from tests.data.files import golds, read, save, texts, verl_row

LONG = (
    "A train leaves the station at noon and runs east at 60 miles an hour. How far has it gone when the clock shows 3?"
)
TROUBLED = [
    ("What is 1+1?", "2"),
    ("what is $1 + 1$?", "2"),
    ("What is 1-1?", ""),
    ("", "3"),
    ("Halve 1.", r"\frac12"),
    ("Halve 1.", r"\frac{1}{2}"),
    ("Double 2.", "4"),
    ("Double 2.", "5\x1b[2J"),
    (f"Solve this. {LONG.replace('60', '$60$')}", "180"),
    ("What is 2+3?", "5"),
    ("What is 2-3?", "-1"),
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("in.jsonl"), [{"problem": question, "answer": answer} for question, answer in TROUBLED])
    save(Path("bench.csv"), f"question\nWhat is 2+3?\n{LONG}\n")


@pytest.fixture
def prepare(capsys):
    def run(*arguments):
        assert main(["prepare", *arguments, "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


def report(path="out.parquet.report"):
    return [
        (each["row"], each["finding"], each["left_out"])
        for each in map(json.loads, Path(path).read_text().splitlines())
    ]


def test_findings_are_reported_by_row_and_only_unusable_rows_left_out(prepare):
    summary = prepare("in.jsonl", "out.parquet", "--benchmark", "bench.csv")
    assert report() == [
        (2, "duplicate", False),
        (3, "unusable-gold", True),
        (4, "no-question", True),
        (6, "duplicate", False),
        (7, "conflict", False),
        (8, "conflict", False),
        (9, "overlap", False),
        (10, "overlap", False),
    ]
    assert (summary["read"], summary["left_out"], summary["written"]) == (11, 2, {"out.parquet": 9})
    assert (summary["findings"]["overlap"], summary["findings"]["over-long"]) == (2, None)
    assert summary["examples"]["overlap"][1]["detail"] == "is row 1 of bench.csv"
    assert golds(read("out.parquet")) == [answer for question, answer in TROUBLED if question and answer]


def test_other_rows_are_dropped_on_request(prepare):
    prepare("in.jsonl", "out.jsonl", "--benchmark", "bench.csv", "--drop", "duplicate", "conflict", "overlap")
    assert golds(read("out.jsonl")) == ["2", r"\frac12", "-1"]
    assert all(left_out for _, _, left_out in report("out.jsonl.report"))


def test_the_printed_summary_names_rows_and_keeps_text_as_text(capsys):
    assert main(["prepare", "in.jsonl", "out.parquet"]) == 0
    printed = capsys.readouterr().out
    assert "in.jsonl, row 8: '5\\x1b[2J', but row 7 has '4' (kept)" in printed
    assert "Not checked: prompt lengths" in printed and "Read 11 rows, left out 2." in printed
    assert "\x1b" not in printed


def test_an_instruction_is_added_once_and_ids_stay(prepare):
    told = [
        "b Let's think step by step and output the final answer within \\boxed{}.",
        'c Give the answer after "####".',
    ]
    blank = r"What number goes in $\boxed{}$?"
    save(Path("a.parquet"), [verl_row(text) for text in ("a", *told, blank)])
    assert prepare("a.parquet", "once.parquet")["instruction_added"] == 2
    assert texts(read("once.parquet")) == [f"a {INSTRUCTION}", *told, f"{blank} {INSTRUCTION}"]
    assert read("once.parquet").ids == read("a.parquet").ids
    assert prepare("once.parquet", "twice.parquet")["instruction_added"] == 0
    assert read("twice.parquet").table.equals(read("once.parquet").table)
    prepare("a.parquet", "none.parquet", "--instruction", "")
    assert read("none.parquet").table.equals(read("a.parquet").table)
    assert prepare("a.parquet", "other.parquet", "--instruction", "Write in French.")["instruction_added"] == 4


def test_over_long_prompts_are_measured_with_template_and_instruction(prepare):
    from tests.tiny import tiny_tokenizer

    tiny_tokenizer().save_pretrained("model")  # A token a character, and four for the template.
    save(Path("a.parquet"), [verl_row("a" * length) for length in (1, 33, 34, 200)])
    flags = ["--instruction", "bb", "--model", "model", "--max-prompt-length", "40", "--drop", "over-long"]
    summary = prepare("a.parquet", "out.parquet", *flags)
    assert [(each["row"], each["detail"]) for each in summary["examples"]["over-long"]] == [
        (3, "41 tokens, over 40"),
        (4, "207 tokens, over 40"),
    ]
    assert len(read("out.parquet")) == 2


def test_every_distribution_gets_the_same_validation_set_and_no_rewrite_of_it(prepare):
    rows = [verl_row(f"q {n}", id=f"{n}", original_id=f"{n - n % 4}", difficulty=n % 101) for n in range(808)]
    save(Path("a.parquet"), rows)
    summary = prepare("a.parquet", "u.parquet", "--val-size", "0.1", "--distribution", "uniform", "--size", "200")
    prepare("a.parquet", "e.parquet", "--val-size", "81", "--distribution", "easy-extreme", "--val-out", "v.jsonl")
    assert (summary["written"], summary["not_drawn"]) == ({"u.parquet": 200, "u.val.parquet": 84}, 524)
    held = read("u.val.parquet").ids
    assert held == read("v.jsonl").ids
    assert not {int(name) // 4 for name in held} & {
        int(name) // 4 for name in read("u.parquet", "e.parquet").ids if "-" not in name
    }
    assert read("e.parquet").difficulties.max() == 15
    assert prepare("a.parquet", "s.parquet", "--size", "7")["written"] == {"s.parquet": 7}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.jsonl ./in.jsonl --overwrite", "would change an input"),
        ("*.jsonl link.jsonl --overwrite", "would change an input"),
        (
            "bench.csv out.jsonl --benchmark in.jsonl --val-size 1 --val-out in.jsonl --overwrite",
            "would change an input",
        ),
        ("in.jsonl old.parquet", "exists"),
        ("in.jsonl out.parquet --val-size 1 --val-out out.parquet", "must differ"),
        ("in.jsonl out.csv", "must end in .parquet or .jsonl"),
        ("in.jsonl bench.csv/out.parquet", "Cannot write"),
        ("in.jsonl old.parquet --overwrite --val-size 50", "leaves nothing to train on"),
        ("in.jsonl out.parquet --val-size 1.5", "--val-size must be"),
        ("in.jsonl out.parquet --val-size nan", "--val-size must be"),
        ("in.jsonl out.parquet --size 10", "more than the 9 rows"),
        ("in.jsonl out.parquet --distribution uniform", "No row has a difficulty"),
        ("in.jsonl out.parquet --distribution hard", "must be one of skew-easy"),
        ("in.jsonl out.parquet --drop overlap", "needs --benchmark"),
        ("in.jsonl out.parquet --max-prompt-length 5", "go together"),
        ("in.jsonl out.parquet --gold-key result", "no single column 'result'"),
        ("in.jsonl out.parquet --difficulty-key problem", "in row 1, not a number from 0 to 100"),
        ("in.jsonl out.parquet --benchmark in.jsonl --drop overlap", "No row is left"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(arguments, message, capsys):
    save(Path("old.parquet"), "earlier work")
    Path("link.jsonl").hardlink_to("in.jsonl")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["prepare", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_benchmark_questions_rewrites_are_dropped_with_it(prepare):
    rows = [("What is 2+3?", "a", ""), ("Ann has two and gets three.", "b", "a"), ("What is 7+1?", "c", "")]
    save(Path("in.jsonl"), [verl_row(text, id=id_, original_id=original) for text, id_, original in rows])
    prepare("in.jsonl", "out.parquet", "--benchmark", "bench.csv", "--drop", "overlap")
    assert read("out.parquet").ids == ["c"]


@pytest.mark.parametrize(("key", "message"), [("level", "run from 1 to 5"), ("solve_rate", "higher for easier")])
def test_a_distribution_is_drawn_only_on_its_own_scale(capsys, key, message):
    save(Path("in.jsonl"), [{"problem": f"P{n}", "answer": "1", "level": n, "solve_rate": n / 9} for n in range(1, 6)])
    assert main(["prepare", "in.jsonl", "out.parquet", "--difficulty-key", key, "--distribution", "easy-extreme"]) == 1
    assert message in capsys.readouterr().err
