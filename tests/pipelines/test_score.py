from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from mathforge_verl.data.reader import read_problems
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.interface import Reply
from mathforge_verl.pipelines.labels import read_labels
from mathforge_verl.pipelines.scorers import read_rating
from mathforge_verl.pipelines.stopping import StoppingRule
from tests.generation.mock_server import asked, completion, serving
from tests.pipelines.files import info, numbered_problems, read_rows, run_with, write_rows

SCORE = ("score", "in.jsonl", "out.jsonl")
POOL = Path(__file__).parents[3] / "shared/data/pools/deepscaler_skew_difficult.parquet"


def test_the_rule_stops_early_only_at_the_extremes():
    right, rollouts = np.array([(0, 0), (0, 16), (0, 24), (24, 24), (60, 120), (64, 128), (6, 56)]).T
    assert StoppingRule().further(right, rollouts).tolist() == [8, 8, 0, 0, 8, 0, 0]
    assert StoppingRule(fixed=True).further(right, rollouts).tolist() == (128 - rollouts).tolist()
    assert StoppingRule(most=1).further(right[:1], rollouts[:1]).tolist() == [1]


@pytest.mark.skipif(not POOL.exists(), reason="needs AdaRFT's pool")
def test_on_adarfts_hard_pool_half_the_rollouts_are_as_exact_as_promised():
    rates, chance = 1 - read_problems([str(POOL)]).difficulties / 100, np.random.default_rng(0)
    right, rollouts = np.zeros((2, len(rates)), np.int64)
    while (counts := StoppingRule().further(right, rollouts)).any():
        right, rollouts = right + chance.binomial(counts, rates), rollouts + counts
    assert rollouts.mean() <= 64 and np.sqrt(np.mean((right / rollouts - rates) ** 2)) <= 0.044


def test_rollouts_give_counts_cost_and_the_correlation_with_labels(mathforge):
    rates = {"easy": 1, "even": 0.5, "hard": 0}
    rows = [{"problem": name, "answer": "1", "level": f"Level {n}"} for n, name in enumerate(rates, 1)]
    write_rows("in.jsonl", rows)
    with serving(lambda r: rf"\boxed{{{int(r['seed'] / 2**31 < rates[asked(r)])}}}") as server:
        summary = mathforge(*SCORE, *server.flags, "--price", "1000", "2000")
        right = sum(asked(request) == "even" and request["seed"] < 2**30 for request in server.requests)
        assert info("out.jsonl", "rollouts") == [24, 128, 24]
        assert info("out.jsonl", "rollouts_right") == [24, right, 0]
        assert info("out.jsonl", "difficulty") == [0, 100 * (1 - right / 128), 100]
        assert summary["correlations"] == {"level": {"spearman": 1, "questions": 3}}
        assert (summary["cost"]["reply_tokens"], summary["model"]["name"]) == (176 * 7, "mock")
        assert summary["cost"]["price"] == pytest.approx(176 * (0.011 + 0.014))
        assert read_rows("out.jsonl.report") == [{"format_version": 1, **summary}]
        text = mathforge(*SCORE, *server.flags, "--rollouts", "32", "--fixed", "--overwrite", as_json=False)
    assert info("out.jsonl", "rollouts") == [32] * 3 and "96 replies (16 new)" in text


def test_truncation_is_refused_early_unless_it_is_meant(mathforge):
    numbered_problems(100)
    with serving(lambda _: completion("so far 1", "length")) as server:
        mathforge(*SCORE, *server.flags, "--rollouts", "2", "--last-number", fails="Raise --max-tokens")
        assert len(server.requests) == 2 * 64 and not Path("out.jsonl").exists()
        summary = mathforge(*SCORE, *server.flags, "--rollouts", "2", "--last-number", "--cut-off-is-wrong")
    assert (summary["cut_off_share"], summary["difficulty"]["min"], len(server.requests)) == (1, 100, 200)


def test_a_question_that_is_mostly_cut_off_gets_no_difficulty(mathforge):
    numbered_problems(12)
    answers = {"Problem 3": completion("...", "length"), "Problem 4": completion(r"\boxed{1} and", "length")}
    with serving(lambda request: answers.get(asked(request), r"\boxed{1}")) as server:
        assert mathforge(*SCORE, *server.flags, "--rollouts", "2")["cut_off_share"] == 2 / 12
        assert info("out.jsonl", "difficulty") == [0, 0, 0, None, *[0] * 8]
        mathforge(*SCORE, *server.flags, "--rollouts", "2", "--drop-unscored", "--overwrite")
    assert info("out.jsonl", "difficulty") == [0] * 11


@pytest.mark.parametrize(
    ("text", "rating"),
    [
        ("It has 3 steps.\nRating: 2.5", 2.5),
        ("Rating: 4\nOn reflection, **Rating:** $\\boxed{2}$.", 2),
        ("rating: 8/10", 5),
        ("Rating: 0.5 (trivial)", 1),
        ("Rating: 3.3", 3.5),
        *((text, np.nan) for text in ("3", "Rating: 2-3", "Rating: 2,5", "Rating: 50", "<think>Rating: 3")),
    ],
)
def test_a_rating_is_read_and_never_guessed(text, rating):
    assert read_rating(Reply(text, 1, 1)) == pytest.approx(rating, nan_ok=True)


def test_a_judge_rates_the_question_without_its_instruction(mathforge):
    ending = " Let's think step by step and output the final answer within \\boxed{}."
    write_rows("in.jsonl", [{"problem": f"{text}{ending}"} for text in ("2", "9", "?")])
    Path("mine.txt").write_text("Rating: {question}")
    with serving(asked) as server:
        summary = mathforge(*SCORE, *server.flags, "--judge", "--judge-prompt", "mine.txt")
        mathforge(*SCORE, *server.flags, "--judge", "--overwrite", fails="judge's prompt was")
    assert [row["extra_info"]["difficulty"] for row in read_rows("out.jsonl")] == [2, 5, None]
    assert summary["unscored"] == 1 and server.requests[0]["temperature"] == 0


@pytest.mark.parametrize(
    ("name", "values", "flags", "expected"),
    [
        ("level", ["Level 1", "Level 5", ""], [], [1, 5, None]),
        ("llama_solve_rate", [0.25, 1, 0], [], [75, 0, 100]),
        ("solved_percentage", ["12,5", "100", "0"], [], [87.5, 0, 100]),
        ("difficulty", [5, 95, 50], [], [5, 95, 50]),
        ("rating", [800, 2600, 1700], [], [1, 10, 5.5]),
        ("tier", ["Hard", "easy", "hard"], ["--order", "easy", "hard"], [2, 1, 2]),
        ("p", [0.5, 1, 0], ["--kind", "solve-rate"], [50, 0, 100]),
        ("solve_rate", ["#DIV/0!", "n/a", "0,125"], [], [None, None, 87.5]),
        ("solve_percent", ["10%", "0.5 %", "0"], [], [90, 99.5, 100]),
        ("solve_rate", ["0.5%", "1%", "0"], [], "no single plain number"),
        ("rating", ["800", "1,200", "900"], [], "no single plain number"),
        ("p", [0.5, 1, 0], [], "--kind"),
        ("level", ["easy", "hard", "3"], [], "--order"),
        ("level", ["1-2", "3-4", "5"], [], "--order"),
        ("solve_rate", [50, 1, 0], [], "runs from 0 to 1"),
    ],
)
def test_labels_come_out_with_higher_as_harder(mathforge, name, values, flags, expected):
    write_rows("in.jsonl", [{"problem": f"P{n}", "answer": "1", name: value} for n, value in enumerate(values)])
    if isinstance(expected, str):
        mathforge(*SCORE, "--from-column", name, *flags, fails=expected)
    else:
        mathforge(*SCORE, "--from-column", name, *flags)
        assert info("out.jsonl", "difficulty") == expected


def test_a_run_gives_each_questions_latest_results_whatever_its_id(mathforge):
    visits = [(0, 0, 8), (1, 0, 4), (1, 2, 4), (0, 6, 8), (1, 4, 4)]
    run = run_with(numbered_problems(3, "trained.jsonl"), visits, cut_off_share=0.3)
    rows = [{"problem": f"Problem {n}", "answer": "1", "extra_info": {"id": n, "difficulty": 50}} for n in (2, 1, 0)]
    write_rows("in.jsonl", rows)
    mathforge(*SCORE, "--from-run", run, fails="30.0% of the run's responses were cut off")
    mathforge(*SCORE, "--from-run", run, "--cut-off-is-wrong")
    assert (info("out.jsonl", "difficulty"), info("out.jsonl", "rollouts")) == ([None, 25, 25], [0, 8, 8])
    assert info("out.jsonl", "previous_difficulty") == [50] * 3
    mathforge("score", "demo:test", "other.jsonl", "--from-run", run, fails="drew none of these")
    mathforge("score", "in.jsonl", "run/train.parquet", "--from-run", run, "--overwrite", fails="change an input")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--model"),
        (["--model", "./nowhere"], "no model folder"),
        (["--model", "m", "--temperature", "0"], "temperature 0"),
        (["--model", "m", "--top-p", "0"], "top-p"),
        (["--model", "m", "--api-key-env", "K"], "needs --endpoint"),
        (["--model", "m", "--step", "2"], "needs a run folder"),
        (["--model", "m", "--judge", "--fixed"], "does not apply to a judge"),
        (["--from-column", "level"], "no single column"),
        (["--from-run", "."], "not a run folder"),
    ],
)
def test_mistakes_are_named(mathforge, flags, message):
    numbered_problems(2)
    mathforge(*SCORE, *flags, fails=message)


def test_a_hyphen_is_no_minus_and_fractions_are_no_percentages(mathforge):
    rows = [{"problem": f"P{n}", "answer": "1", "level": f"Level-{n}", "solved_percentage": n / 9} for n in (1, 5)]
    write_rows("in.jsonl", rows)
    mathforge(*SCORE, "--from-column", "solved_percentage", fails="Give --kind")
    mathforge(*SCORE, "--from-column", "level")
    assert info("out.jsonl", "difficulty") == [1, 5]


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64(), pa.decimal128(5, 1), pa.string()])
def test_a_label_is_the_same_number_in_any_type_of_column(kind):
    table = pa.table({"level": pa.array(["0.1", None, "7"]).cast(kind)})
    np.testing.assert_array_equal(read_labels(table, "level", None, ())[0], [0.1, np.nan, 7])


def test_an_infinite_label_is_no_number():
    with pytest.raises(MathforgeError, match="such as 'inf'"):
        read_labels(pa.table({"level": [1, np.inf]}), "level", None, ())
