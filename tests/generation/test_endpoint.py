import threading
import time

import pytest

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.endpoint import Endpoint, EndpointGenerator
from mathforge_verl.generation.interface import Decoding, Failure, Query, Reply
from tests.generation.mock_server import DROP, completion, error, serving

KEY = "sk-test-0123456789abcdef"
NO_FORMAT = PromptFormat("", ())


def generator(url, **settings):
    return EndpointGenerator(Endpoint(url, "mock", **{"retries": 0} | settings), Decoding(9, 0.6, 0.9), NO_FORMAT)


def outcomes(url, count=1, **settings):
    queries = [Query(str(number), [{"role": "user", "content": "?"}], 2**62 + number) for number in range(count)]
    return [outcome for ((_, outcome),) in generator(url, **settings).generate(queries, threading.Event())]


def too_slow(request):
    time.sleep(1)
    return "late"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda _: error(429), "429"), (lambda _: error(500), "500"), (too_slow, "timed out"), (lambda _: DROP, "Conn")],
)
def test_a_fault_is_retried_and_then_is_a_failure(fault, cause):
    settings = {"timeout_seconds": 0.3 if fault is too_slow else 60}
    with serving(fault) as server:
        (failure,) = outcomes(server.url, **settings)
        assert cause in failure.cause and not failure.lasting
        server.answer = lambda request: fault(request) if len(server.requests) == 2 else "fine"
        assert outcomes(server.url, retries=3, **settings)[0].text == "fine"
        assert len(server.requests) >= 3


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (completion("4"), Reply("4", 7, 11, ignored=[])),
        (completion("4", "length"), Reply("4", 7, 11, truncated=True, ignored=[])),
        (completion(None, "length", reasoning=r"\boxed{4}"), Reply("", 7, 11, truncated=True, ignored=[])),
        (completion("", tokens=1), Reply("", 1, 11, ignored=[])),
        (completion("4") | {"usage": None}, Reply("4", None, None, ignored=[])),
        (completion("", tokens=0), "empty"),
        (completion("4", "abort"), "abort"),
        (completion("4", None), "None"),
        (completion("", "content_filter"), "declined"),
        (completion(None, refusal="No."), "declined"),
        (completion([{"text": "4"}]), "no chat completion"),
        ({"choices": []}, "no chat completion"),
        ({"error": "overloaded"}, "overloaded"),
        ((200, b"<html>\x1b[2J"), r"<html>\x1b"),
    ],
)
def test_only_what_the_model_wrote_is_a_reply(body, expected):
    with serving(lambda _: body) as server:
        (outcome,) = outcomes(server.url)
    assert outcome == expected if isinstance(expected, Reply) else expected in outcome.cause


def test_a_reasoning_model_gets_the_parameters_it_takes_and_the_rest_are_reported():
    def strict(request):
        for name, code in (("max_tokens", "parameter"), ("temperature", "value"), ("top_p", "parameter")):
            if name in request:
                return error(400, code=f"unsupported_{code}", param=name)
        return "4"

    with serving(strict) as server:
        replies = outcomes(server.url, 5, concurrency=1, options={"reasoning_effort": "low"})
    assert [reply.ignored for reply in replies] == [["temperature", "top_p"]] * 5
    assert len(server.requests) == 5 + 3
    last = server.requests[-1]
    assert (last["max_completion_tokens"], last["reasoning_effort"], last["seed"]) == (9, "low", 4)


def test_thinking_that_the_server_opened_is_never_guessed():
    with serving(lambda _: "hmm</think>4") as server:
        with pytest.raises(MathforgeError, match="--thinking-open"):
            outcomes(server.url)
        assert outcomes(server.url, thinking_open=True)[0].thinking_open
        server.answer = lambda _: completion("4", reasoning_content="hmm")
        assert not outcomes(server.url, thinking_open=True)[0].thinking_open


def test_as_many_requests_run_at_once_as_asked_and_no_more():
    together, running, seen = threading.Barrier(3), [], []

    def answer(request):
        running.append(1)
        together.wait(30)
        seen.append(len(running))
        running.pop()
        return "4"

    with serving(answer) as server:
        assert not any(isinstance(each, Failure) for each in outcomes(server.url, 12, concurrency=3))
    assert max(seen) == 3


def test_a_key_goes_only_where_it_was_sent_and_is_hidden_in_errors(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-alone")
    monkeypatch.setenv("plain", f"{KEY}\n")
    with serving(lambda _: error(500, f"bad key {KEY}")) as server:
        outcomes(server.url)
        assert server.keys == {"Bearer none"}
        assert "bad key (hidden)" in outcomes(server.url, key_variable="plain")[0].cause
        assert f"Bearer {KEY}" in server.keys
        server.answer = lambda _: error(401, f"bad key {KEY}")
        server.requests.clear()
        with pytest.raises(MathforgeError, match=r"401.*bad key \(hidden\)"):
            outcomes(server.url, 100, key_variable="plain", concurrency=2)
        assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("url", "settings", "message"),
    [
        (f"http://me:{KEY}@127.0.0.1/v1", {}, "plain URL"),
        (f"http://127.0.0.1/v1?key={KEY}", {}, "plain URL"),
        ("127.0.0.1:8000", {}, "plain URL"),
        ("http://127.0.0.1:port/v1", {}, "plain URL"),
        ("http://127.0.0.1/v1", {"key_variable": KEY}, "not set"),
        ("http://127.0.0.1/v1", {"options": {"n": 4}}, "cannot set n"),
    ],
)
def test_a_bad_endpoint_is_refused_without_repeating_a_key(url, settings, message):
    with pytest.raises(MathforgeError, match=message) as refusal:
        generator(url, **settings)
    assert KEY not in str(refusal.value)
