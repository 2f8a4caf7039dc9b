import re
from pathlib import Path

import pytest

from mathforge_verl.data.reader import read_problems
from mathforge_verl.generation.interface import Reply
from mathforge_verl.pipelines.questions import Question, as_prompt
from mathforge_verl.pipelines.rewrite_checks import breaks_a_rule, judged, rewrite_in
from tests.generation.mock_server import asked, completion, error, serving
from tests.pipelines.files import info, numbered_problems, read_rows, run_with, write_rows

REFORMULATE = ("reformulate", "in.jsonl", "out.parquet")
INSTRUCTION = " Let's think step by step and output the final answer within \\boxed{}."
AGREES = "Replaced number: 6\nSub-problem answer: $\\frac{12}{2}$\n**Verdict:** Same."
QUESTION = "What is $6 \\cdot 7$?"


def rewriter_and_judge(request):
    if "<original>" in asked(request):
        return AGREES
    question = re.search(r"<problem>\n(.*)\n</problem>", asked(request))[1]
    return f"Sure!\n<rewrite>\nIn tale {request['seed']}x: {question}\n</rewrite>"


@pytest.mark.parametrize(
    ("rewrite", "gold", "reason"),
    [
        ("Ann has 6 bags of 7 pears. How many pears?", "42", None),
        ("In 1942, or 42.5 years on, what is $6 \\cdot 7$?", "42", None),
        ("Let $k$ solve $x^2 = 2x + 24$, $x > 0$. What is $k \\cdot 7 - 40$?", "2", None),
        ("what is \\(6\\cdot 7\\)", "42", "unchanged"),
        (QUESTION + " Really" * 101, "42", "over-long"),
        (QUESTION + "长" * 1300, "42", "over-long"),
        ("Ann's 42 pears are in 6 bags of 7. How many pears?", "042", "gives-answer"),
        ("Ann has $1,000$ pears. How many?", "1000", "gives-answer"),
        ("Ann eats $\\dfrac{1}{2}$ of it. How much?", "\\frac{1}{2}", "gives-answer"),
        (QUESTION + " So $6 \\cdot 7 = 7$.", "7", "gives-answer"),
        (QUESTION + " The answer is two.", "2", "gives-answer"),
        (QUESTION + " The answer to this problem is: 16", "42", "gives-answer"),
        ("How many days are in a week? The answer to this sub-problem is $k$. What is $6k$?", "42", None),
        (QUESTION + " $\\boxed{41}$", "42", "gives-answer"),
        (QUESTION + "\n**Solution:** Multiply.", "42", "gives-answer"),
    ],
)
def test_the_rules_that_need_no_model(rewrite, gold, reason):
    rejection = breaks_a_rule(rewrite, QUESTION, gold, max_added_words=100)
    assert (rejection and rejection.reason) == reason


@pytest.mark.parametrize(
    ("reply", "is_subproblem", "reason"),
    [
        (Reply(AGREES, 1, 1), True, None),
        (Reply(AGREES.replace("12", "14"), 1, 1), True, "wrong-subproblem"),
        (Reply("Replaced number: 9\nSub-problem answer: 9\nVerdict: same", 1, 1), True, "wrong-subproblem"),
        (Reply("Replaced number: 1500\nSub-problem answer: 1,500\nVerdict: same", 1, 1), True, None),
        (Reply("Replaced number: 3/4\nSub-problem answer: 0.75\nVerdict: same", 1, 1), True, None),
        (Reply("Verdict: same", 1, 1), False, None),
        (Reply("Verdict: same", 1, 1), True, "no-verdict"),
        (Reply("Replaced number: none\nSub-problem answer: none\nVerdict: same", 1, 1), True, "no-verdict"),
        (Reply("Verdict: same\nWait.\nVerdict: different", 1, 1), False, "judged-different"),
        (Reply("Verdict: not the same", 1, 1), False, "no-verdict"),
        (Reply("Verdict: same or different", 1, 1), False, "no-verdict"),
        (Reply("Verdict: same", 1, 1, truncated=True), False, "no-verdict"),
        (Reply("Verdict: same", 1, 1, thinking_open=True), False, "no-verdict"),
    ],
)
def test_only_a_clear_yes_from_the_judge_passes(reply, is_subproblem, reason):
    rejection = judged(reply, "Is 3/4 of 1500 over 6?", "Six of 1,500 is $\\frac34$?", is_subproblem)
    assert (rejection and rejection.reason) == reason


def test_a_subproblem_replaces_one_number_only():
    assert judged(Reply(AGREES, 1, 1), "Let $k = 12/2$. What is $7k$?", QUESTION, is_subproblem=True) is None
    assert "7 is gone" in judged(Reply(AGREES, 1, 1), "What is $12/2$?", QUESTION, is_subproblem=True).detail


@pytest.mark.parametrize(
    "text",
    [
        "New?",
        "<think><rewrite>Old?</rewrite></think>New?",
        "<rewrite>Old?</rewrite> Or: <rewrite>\nNew?</rewrite> Done.",
    ],
)
def test_the_rewrite_is_what_the_model_settled_on(text):
    assert rewrite_in(Reply(text, 1, 1)) == "New?"


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ("", "", None),
        ("", INSTRUCTION, None),
        (INSTRUCTION.strip() + "\n\n", "\n", None),
        ("", '\nGive the answer after "####".', None),
        ("", " Be brief.", "Be brief."),
    ],
)
def test_the_instruction_is_kept_out_of_the_rewriting(before, after, named):
    question = Question.of(as_prompt(before + QUESTION + after), named)
    assert (question.text, question.replaced_by("New?")) == (QUESTION, as_prompt(f"{before}New?{after}"))


def test_originals_and_rewrites_go_out_with_their_lineage_and_stay_together(mathforge):
    system = {"role": "system", "content": "Be exact."}
    prompts = [[system, *as_prompt(f"Is {{rewrite}} 6{letter}?{INSTRUCTION}")] for letter in "abcd"]
    extras = [{"index": number, "difficulty": 30.0, "solution": "Long."} for number in range(4)]
    rows = [{"prompt": p, "answer": "073", "level": 2, "extra_info": e} for p, e in zip(prompts, extras, strict=True)]
    originals = read_problems([write_rows("in.jsonl", rows)])
    with serving(rewriter_and_judge) as server:
        estimate = mathforge(*REFORMULATE, *server.flags, "--dry-run")["estimate"]
        assert (server.requests, list(Path().iterdir())) == ([], [Path("in.jsonl")])
        summary = mathforge(*REFORMULATE, *server.flags)
    assert [cost["requests"] for cost in estimate.values()] == [12, 12] and len(server.requests) == 24
    assert not any(re.search(r"\b073\b|step by step", asked(request)) for request in server.requests)
    assert (summary["accepted"], summary["acceptance_rate"], read_rows(summary["rejects"])) == (12, 1, [])

    out = read_problems(["out.parquet"])
    assert (out.prompts[:4], out.ids[:4]) == (originals.prompts, originals.ids)
    rewrite, first = out.table.to_pylist()[6], originals.ids[0]
    assert rewrite["prompt"][0] == system and rewrite["prompt"][1]["content"].endswith(prompts[0][1]["content"])
    assert (rewrite["reward_model"]["ground_truth"], rewrite["level"]) == ("073", None)
    lineage = {"id": f"{first}/subproblem", "original_id": first, "aspect": "subproblem", "rewritten_by": "mock"}
    assert rewrite["extra_info"] == {"index": 0, "difficulty": None, "solution": None, **lineage}
    assert list(map(len, out.hold_out(1, seed=0))) == [12, 4]


def test_each_reject_is_kept_with_its_reason_and_only_survivors_are_judged(mathforge):
    replies = {
        "empty": "<rewrite> </rewrite>",
        "cut-off": completion("<rewrite>Once", "length"),
        "unchanged": "Unchanged.",
        "duplicate": "empty",
        "gives-answer": "Is it 55?",
        "request-failed": error(400),
        "judged-different": "Other?",
        "unsolved": "Tough?",
        "fine": "Fine then?",
    }
    write_rows("in.jsonl", [{"problem": name, "answer": "55"} for name in replies])
    Path("mine").mkdir()
    Path("mine/term.txt").write_text("{question}")
    flags = ["--aspects", "term", "--prompts", "mine", "--skip-failed", "--overwrite"]

    def judge(request):
        if "<original>" in asked(request):
            return "Verdict: different" if "Other?" in asked(request) else "Verdict: same"
        return r"\boxed{55}" if "Fine" in asked(request) else r"\boxed{0}"

    with serving(lambda request: replies[asked(request)]) as first, serving(judge) as second:
        flags += [*first.flags, "--judge-endpoint", second.url]
        assert (mathforge(*REFORMULATE, *flags)["acceptance_rate"], len(second.requests)) == (2 / 8, 3)
        text = mathforge(*REFORMULATE, *flags, "--solve", "3", as_json=False)
        assert "1 of 9 accepted" in text and len(second.requests) == 3 + 1 + 3
        rejects = read_rows("out.parquet.rejects")
        assert [(each["question"], each["reason"]) for each in rejects] == [(name, name) for name in [*replies][:-1]]
        assert rejects[6]["judgement"] == "Verdict: different"
        assert mathforge(*REFORMULATE, *flags[:-2], "--unchecked")["accepted"] == 6
        Path("mine/term.txt").write_text("Now {question}")
        mathforge(*REFORMULATE, *flags, fails="term prompt was")


def test_the_rewriters_key_does_not_go_to_another_judge(mathforge, monkeypatch):
    numbered_problems(1)
    monkeypatch.setenv("MINE", "sk-0123456789")
    with serving(rewriter_and_judge) as first, serving(rewriter_and_judge) as second:
        mathforge(*REFORMULATE, *first.flags, "--api-key-env", "MINE", "--judge-endpoint", second.url)
    assert (first.keys, second.keys) == ({"Bearer sk-0123456789"}, {"Bearer none"})


def test_a_runs_mastered_questions_are_rewritten_again_under_new_ids(mathforge):
    with serving(rewriter_and_judge) as server:
        flags = [*server.flags, "--aspects", "term"]
        mathforge("reformulate", numbered_problems(3, "start.jsonl"), "in.jsonl", *flags)
        ids = info("in.jsonl", "id")
        visits = [(0, 0, 8), (1, 8, 8), (0, 8, 8), (1, 7, 8), (2, 1, 1), (3, 8, 8)]
        mathforge(*REFORMULATE, *flags, "--from-run", run_with("in.jsonl", visits))
    assert info("out.parquet", "id") == [*ids, f"{ids[0]}/term-2", f"{ids[0]}/term/term"]
    assert info("out.parquet", "original_id")[3:] == [*ids[:3], ids[0], ids[3]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("term.txt", b"Rewrite.", "no {question}"),
        ("trem.txt", b"{question}", "trem.txt"),
        ("term.txt", b"\xff", "UTF-8"),
    ],
)
def test_a_bad_prompt_is_refused(mathforge, name, content, message):
    numbered_problems(1)
    Path(name).write_bytes(content)
    mathforge(*REFORMULATE, "--model", "m", "--prompts", ".", fails=message)
