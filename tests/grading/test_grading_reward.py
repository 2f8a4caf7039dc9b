import numpy as np
import pytest

from mathforge_verl.errors import MathforgeError
from mathforge_verl.grading import Reason, pool
from mathforge_verl.grading.reward import compute_score

ZEROS = dict.fromkeys(
    ["score", "acc", "grade/wrong", "grade/no_answer", "grade/timed_out", "grade/error", "grade/unusable_gold"], 0.0
)


@pytest.mark.parametrize(
    ("response", "gold", "options", "ones"),
    [
        (r"\boxed{27}", "27", {}, ["score", "acc"]),
        (r"\boxed{27}", 27, {"reward_router_address": None}, ["score", "acc"]),
        (r"\boxed{27}", 27.0, {}, ["score", "acc"]),
        (r"\boxed{27}", np.int64(27), {}, ["score", "acc"]),
        (r"\boxed{0}", 0, {}, ["score", "acc"]),
        (r"\boxed{0.00001}", 1e-5, {}, ["score", "acc"]),
        (r"\boxed{28}", "27", {}, ["grade/wrong"]),
        ("27", "27", {}, ["grade/no_answer"]),
        ("27", "27", {"last_number": True}, ["score", "acc"]),
        ("27", "27", {"last_number": True, "extra_info": {"truncated": np.True_}}, ["grade/no_answer"]),
        (r"\boxed{27}", "27", {"extra_info": {"thinking_open": True}}, ["grade/no_answer"]),
        (r"\boxed{27}", "27", {"thinking_open": True}, ["grade/no_answer"]),
        (r"\boxed{1e9999 million}", "27", {}, ["grade/error"]),
        (r"\boxed{27}", None, {}, ["grade/unusable_gold"]),
        (r"\boxed{27}", np.float32("nan"), {}, ["grade/unusable_gold"]),
    ],
)
def test_same_float_keys_on_every_path(response: str, gold: object, options: dict, ones: list[str]) -> None:
    result = compute_score(data_source="any", solution_str=response, ground_truth=gold, **options)
    assert result == ZEROS | dict.fromkeys(ones, 1.0)
    assert {type(value) for value in result.values()} == {float}


@pytest.mark.parametrize("reason", [Reason.TIMED_OUT, Reason.ERROR])
def test_a_worker_failure_is_flagged(reason: Reason, monkeypatch: pytest.MonkeyPatch) -> None:
    def fail(answer: str, gold: str) -> bool:
        raise pool.NoVerdict(reason)

    monkeypatch.setattr(pool.POOL, "matches", fail)
    assert compute_score("any", r"\boxed{\sqrt{729}}", "27") == ZEROS | {f"grade/{reason}": 1.0}


@pytest.mark.parametrize("gold", [{"target": "27"}, ["27"]])
def test_a_gold_of_the_wrong_type_is_an_error_not_a_zero(gold: object) -> None:
    with pytest.raises(MathforgeError, match="text or a number"):
        compute_score("any", r"\boxed{27}", gold)
