import pytest

from mathforge_verl.grading import Reason, grade, opens_thinking


def answer(response: str, **options: bool) -> str | None:
    return grade(response, "0", **options).answer


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (r"\boxed{\frac{1}{2}}", r"\frac{1}{2}"),
        (r"\fbox{7}", "7"),
        (r"\boxed {7}", "7"),
        (r"so $\boxed 7$.", "7"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"\boxed{\left\{ 1 \right.}", r"\left\{ 1 \right."),
        (r"\boxed{7}. Put it in \boxed{} or \boxed{\text{ }}.", "7"),
        (r"\boxed{7}. The answer is 8.", "7"),
        (r"\boxed{3}. No, that is wrong. \boxed{4}", "4"),
        ("\\[\n\\boxed{3}\n\\]\nBut we forgot one, so\n\\[\n\\boxed{4}\n\\]", "4"),
        ("First part: $\\boxed{3}$\nSecond part: $\\boxed{4}$", "4"),
        ("\\[\\boxed{3}\\]\n\n**Final answer**\n\\[\\boxed{4}\\]", "4"),
        (r"$\boxed{3}.$ Rather, $\boxed{4}$", "4"),
        (r"$\boxed{3.}$ Rather, $\boxed{4}$", "4"),
        (r"It is $\boxed{3}$ or $\boxed{4}$.", "3, 4"),
        (r"\boxed{3}\boxed{4}", "3, 4"),
        (r"\boxed{3}, or with 2.5 instead \boxed{4}", "3, 4"),
        ("\\[\n\\boxed{3}\n\\]\nor perhaps\n\\[\n\\boxed{4}\n\\]", "3, 4"),
        ("\\boxed{3}\n\nor\n\n\\boxed{4}", "3, 4"),
        ("The roots are:\n- $\\boxed{3}$\n- $\\boxed{4}$", "3, 4"),
        (r"The answer is $\boxed{}$.", None),
        (r"\boxed{4}, that is, \boxed{4}", "4"),
        (r"\boxed{\frac{1}{2} is malformed. \boxed{4}", "4"),
        (r"\boxed{4", None),
        (r"The answer is \boxed{\frac{1}{2}", None),
        (r"\boxed{3}. No: \boxed{4", None),
        (r"\boxed{34}. So \boxed{3", "34"),
        (r"\boxed{3}. So \boxed{", "3"),
    ],
)
def test_boxes(response: str, expected: str | None) -> None:
    assert answer(response) == expected


@pytest.mark.parametrize(
    "response",
    [
        "The answer is 46.",
        "the answer is: 46",
        "The final answer is $46$. I hope it is correct.",
        "So the answer is **46**.",
        "**The answer is 46.** Next, 3 more.",
        "**Answer:** 46",
        "The answer is __46__.",
        "The answer is *46*.",
        "The\xa0answer\xa0is\u202f46.",
        "The answer is `46`.",
        "The answer is 46 and we are done.",
        "The answer is 46, I think.",
        "The answer is 46.\nLet me check the answer: 40 + 5 is one less.",
        "The answer is 46<｜end▁of▁sentence｜>",
        "**Answer**: 46 members",
        "ANSWER: $46",
        "Final Answer:\n\n\\[\n46\n\\]\nDone in 3 steps.",
        "### Final Answer\n46",
        "Answer: The club has **46** members.",
        "Answer: She makes $46 every day.",
        "The answer is 46, because 2 * 23 = 46.",
        "The answer is 46 (since 2 * 23 = 46).",
        "The answer is 2 * 23 = 46.",
        "The answer is 46!",
        "The answer is 45. Wait, the answer is 46.",
        "The answer is 46. We checked that the answer is correct.",
        "The answer is 46.\n#### Step 3: Check\nIt takes 2 lines.",
        "#### 1. Add them\n40 + 6\n#### 46",
        "The answer is \\(x = 46\\).",
        "The answer is 46<|im_end|>",
        "<answer>46</answer>",
        "<think>The answer is 45.</think> <answer> 46 </answer>",
        "The answer to the question is 46.",
        "\\text{Answer: } 46",
    ],
)
def test_announced(response: str) -> None:
    assert grade(response, "46").correct
    assert grade(response, "46", last_number=True).correct


@pytest.mark.parametrize(
    "response",
    [
        "The answer is 46 or 47.",
        "The answer is **46** or **47**.",
        "The answer is 46, I think, or 47.",
        "The answer is not 46.",
        "The answer is greater than 46.",
        "The answer is 46.5.",
        "The answer is 46/2.",
        "The answer is -46.",
        "The answer is 46 + x.",
    ],
)
def test_an_announcement_is_read_whole(response: str) -> None:
    assert grade(response, "46").reason is Reason.WRONG
    assert grade(response, "46", last_number=True).reason is Reason.WRONG


@pytest.mark.parametrize("response", ["", "We get 46.", "40 + 6 = 46", "Check the answer\n46", "#### Step 46\nText"])
def test_a_stray_number_is_no_answer(response: str) -> None:
    assert grade(response, "46").reason is Reason.NO_ANSWER


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("3 + 4 = 7", "7"),
        ("3 - 10 = -7.", "-7"),
        ("pages 3-7", "7"),
        ("A: $1,234.50", "1,234.50"),
        ("She lost -$5", "-$5"),
        ("1,2,3", "3"),
        ("it is 3/4 of the cake\nDone", "3/4"),
        (r"so $\frac{3}{4}$", r"\frac{3}{4}"),
        ("about .5", ".5"),
        ("the area is 12 cm^2", "12"),
        ("12 for x_1", "12"),
        ("2.5e-3 g", "2.5e-3"),
        ("3 million", "3 million"),
        ("25%", "25%"),
        (r"\boxed{3} in 2 steps", "3"),
        ("no digits", None),
        (r"5, so \boxed{5", None),
    ],
)
def test_last_number(response: str, expected: str | None) -> None:
    assert answer(response, last_number=True) == expected


@pytest.mark.parametrize("last_number", [False, True])
@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("3 + 4 = 7", None),
        ("The answer is 7", None),
        ("The answer is 7.", None),
        ("#### 7", None),
        ("The answer is \\[\n7\n", None),
        ("The answer is 7. And then 8", "7"),
        ("The answer is 7. No, the answer is 8", None),
        ("The answer is 78. The answer is 7", "78"),
        (r"\boxed{7} and then 8", "7"),
    ],
)
def test_truncated(response: str, expected: str | None, last_number: bool) -> None:
    assert answer(response, truncated=True, last_number=last_number) == expected


@pytest.mark.parametrize(
    ("response", "thinking_open", "expected"),
    [
        (r"<think>\boxed{1}</think>\boxed{2}", False, "2"),
        (r"<think>\boxed{1}</think>No idea.", False, None),
        (r"<think>\boxed{1}", False, None),
        (r"\boxed{1}<think>hmm", False, None),
        (r"\boxed{1}<think>\boxed{2}</think>", False, "1"),
        (r"\boxed{1}</think>No idea.", False, None),
        (r"\boxed{1}", True, None),
        (r"\boxed{1}</think>\boxed{2}", True, "2"),
    ],
)
def test_thinking_is_not_an_answer(response: str, thinking_open: bool, expected: str | None) -> None:
    assert answer(response, thinking_open=thinking_open, last_number=True) == expected


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("<|Assistant|><think>\n", True),
        ("Assistant: <think>", True),
        ("Reason between <think> and </think>.\nAssistant:", False),
        ("Begin with <think>. What is 2 + 2?", False),
        ("assistant\n<think>\n\n</think>\n\n", False),
        ("", False),
    ],
)
def test_opens_thinking(prompt: str, expected: bool) -> None:
    assert opens_thinking(prompt) is expected


def test_hedging_earns_nothing_but_a_list_counts() -> None:
    hedge = r"It is \boxed{3} or \boxed{4}."
    assert [grade(hedge, gold).correct for gold in ("3", "4", "4, 3")] == [False, False, True]
    assert grade(r"It is \boxed{\frac12}, or \boxed{0.5}.", "1/2").correct
