"""What every long command promises, shown on `score`."""

import os
import signal
import subprocess
import threading
import time
from datetime import date
from pathlib import Path

import pytest

from mathforge_verl.pipelines.journal import Journal, first_day
from mathforge_verl.storage import locked
from tests.end_to_end.harness import MATHFORGE
from tests.generation.mock_server import TRICKLE, asked, error, serving
from tests.pipelines.files import info, numbered_problems, untimed_rows

SCORE = ("score", "in.jsonl", "out.jsonl", "--rollouts", "4", "--fixed")
JOURNAL = Path("out.jsonl.work/replies.jsonl")


def by_seed(request):
    return rf"\boxed{{{request['seed'] % 2}}}"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_command_pays_only_for_what_was_under_way_and_ends_the_same(mathforge, how):
    numbered_problems(10)
    stuck, released = threading.Event(), threading.Event()

    def stall(request):
        if len(server.requests) > 13:
            stuck.set()
            released.wait(60)
        time.sleep(0.02)
        return by_seed(request)

    with serving(stall) as server:
        command = [MATHFORGE, *SCORE, *server.flags, "--concurrency", "1"]
        # A shell starts background jobs with SIGINT ignored.
        process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        assert stuck.wait(60)
        process.send_signal(how)
        assert process.wait(20) != 0 and not Path("out.jsonl").exists()
        released.set()
        with JOURNAL.open("a") as journal:
            journal.write('{"key": "half a li')

        server.answer = by_seed
        cost = mathforge(*SCORE, *server.flags)["cost"]
        assert (cost["replies"], cost["new_replies"], len(server.requests)) == (40, 27, 41)
        assert mathforge(*SCORE, *server.flags, "--overwrite")["cost"]["new_replies"] == 0
        mathforge(*SCORE[:2], "whole.jsonl", *SCORE[3:], *server.flags)
    assert untimed_rows("out.jsonl") == untimed_rows("whole.jsonl")
    assert len(set(info("out.jsonl", "difficulty"))) > 1
    # The time paid before the kill still counts.
    assert sum(info("out.jsonl", "scoring_seconds")) == pytest.approx(cost["seconds"]) and cost["seconds"] >= 13 * 0.02


@pytest.mark.parametrize(
    "change",
    [("--temperature", "0.5"), ("--seed", "1"), ("--model", "other"), ("--max-tokens", "9"), ("--system", "Hi")],
)
def test_other_settings_are_refused_and_lose_nothing(mathforge, change):
    numbered_problems(2)
    with serving(by_seed) as server:
        mathforge(*SCORE, *server.flags)
        before = JOURNAL.read_bytes(), Path("out.jsonl").read_bytes()
        mathforge(*SCORE, *server.flags, *change, "--overwrite", fails=f"{change[0][2:].replace('-', '_')} was")
    assert (JOURNAL.read_bytes(), Path("out.jsonl").read_bytes()) == before


def test_a_trial_counts_towards_the_whole_and_an_edited_question_is_asked_anew(mathforge):
    numbered_problems(5)
    with serving(by_seed) as server:
        mathforge(*SCORE, *server.flags, "--limit", "2")
        assert mathforge(*SCORE, *server.flags, "--overwrite")["cost"]["new_replies"] == 12
        Path("in.jsonl").write_text(Path("in.jsonl").read_text().replace("Problem 3", "PROBLEM 3"))  # The same id.
        assert mathforge(*SCORE, *server.flags, "--overwrite")["cost"]["new_replies"] == 4


@pytest.mark.parametrize("status", [400, 500])
def test_a_failed_request_is_no_wrong_answer(mathforge, status):
    numbered_problems(3)
    with serving(lambda request: error(status) if "1" in asked(request) else r"\boxed{1}") as server:
        mathforge(*SCORE, *server.flags, fails="--skip-failed")
        assert not Path("out.jsonl").exists()
        summary = mathforge(*SCORE, *server.flags, "--skip-failed")
        assert info("out.jsonl", "difficulty") == [0, None, 0]
        assert summary["cost"]["failed"] and "failed and are left out" in summary["notes"][-1]
        server.answer = lambda _: r"\boxed{1}"
        assert mathforge(*SCORE, *server.flags, "--overwrite")["cost"]["new_replies"] == 4
    assert info("out.jsonl", "difficulty") == [0, 0, 0]


def test_many_questions_that_always_fail_can_be_skipped(mathforge):
    numbered_problems(9)
    with serving(lambda request: r"\boxed{1}" if "Problem 0" in asked(request) else error(500)) as server:
        mathforge(*SCORE, *server.flags, fails="--skip-failed")
        assert mathforge(*SCORE, *server.flags, "--skip-failed", "--concurrency", "2")["cost"]["failed"] >= 32
    assert info("out.jsonl", "difficulty") == [0, *[None] * 8]


def test_a_server_that_does_not_sample_is_noticed_early(mathforge):
    numbered_problems(100)
    with serving(lambda _: "Always the very same words. " * 5) as server:
        mathforge("eval", "in.jsonl", *server.flags, fails="ignore the temperature")
    assert len(server.requests) < 100


def test_a_reply_that_never_ends_times_out(mathforge):
    numbered_problems(1)
    with serving(lambda _: TRICKLE) as server:
        mathforge(*SCORE, *server.flags, "--timeout", "2", fails="did not end within --timeout")


def test_a_pass_keeps_the_day_that_it_began_on(tmp_path):
    assert first_day(tmp_path / "journal") >= date(2025, 1, 1)
    Journal(tmp_path / "journal", {"day": "2020-02-03"}).close()
    assert first_day(tmp_path / "journal") == date(2020, 2, 3)


def test_a_server_that_is_down_ends_the_command_early(mathforge):
    numbered_problems(60)
    with serving(lambda _: error(503)) as server:
        mathforge(*SCORE, *server.flags, "--skip-failed", "--concurrency", "2", fails="status 503")
    assert len(server.requests) < 12


def test_inputs_and_other_files_are_never_overwritten(mathforge):
    before = Path(numbered_problems(2)).read_bytes()
    os.link("in.jsonl", "link.jsonl")
    with serving(by_seed) as server:
        for command in ("score", "reformulate"):
            for out in ("in.jsonl", "link.jsonl"):
                mathforge(command, "in.jsonl", out, *server.flags, "--overwrite", fails="would change an input")
        with locked(JOURNAL.parent):
            mathforge(*SCORE, *server.flags, fails="is using")
        JOURNAL.write_text("mine\n")
        mathforge(*SCORE, *server.flags, fails="Line 1")
        Path("out.jsonl").write_text("mine")
        mathforge(*SCORE, *server.flags, fails="--overwrite")
    assert (Path("in.jsonl").read_bytes(), JOURNAL.read_text(), server.requests) == (before, "mine\n", [])


def test_a_key_reaches_no_file(mathforge, monkeypatch):
    numbered_problems(3)
    monkeypatch.setenv("MINE", key := "sk-0123456789abcdef")
    with serving(lambda request: error(500, key) if "1" in asked(request) else "4") as server:
        output = mathforge(*SCORE, *server.flags, "--api-key-env", "MINE", "--skip-failed", as_json=False)
    assert server.keys == {f"Bearer {key}"} and "(hidden)" in output
    assert not [file for file in Path().rglob("*") if file.is_file() and key in file.read_text()]


def test_a_server_that_ignores_the_temperature_is_noticed(mathforge):
    numbered_problems(3)
    with serving(lambda request: f"{asked(request)} is plain. " * 9) as server:
        mathforge(*SCORE, *server.flags, fails="seems to ignore the temperature")
        mathforge(*SCORE, *server.flags, "--allow-repeats")
        server.answer = lambda request: f"{request['seed']} is plain. " * 9
        mathforge(*SCORE[:2], "sampled.jsonl", *SCORE[3:], *server.flags)
