"""Any server that speaks OpenAI's chat completions."""

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from mathforge_verl.cluster.secrets import Secrets
from mathforge_verl.data.findings import printable
from mathforge_verl.data.prompt_format import Messages, PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.interface import Decoding, Failure, Outcomes, Query, Reply
from mathforge_verl.generation.spreading import spread

_OPENAI_URL, _OPENAI_KEY = "https://api.openai.com/", "OPENAI_API_KEY"
_SECONDS_TO_CONNECT = 10
_SEEDS = 2**31  # Some servers keep a seed in 32 bits.
_LONGEST_MESSAGE = 400
_REFUSED_FOR_ITS_CONTENT = (400, 413, 422)
_REFUSED_ALTOGETHER = (401, 402, 403, 404, 405)
_OURS = ("model", "messages", "n", "stream", "seed", "temperature", "top_p", "max_tokens", "max_completion_tokens")
# Reasoning models refuse these. Servers that do not know `max_completion_tokens` would ignore it, so it comes second.
_NEGOTIABLE = ("max_tokens", "temperature", "top_p", "seed")


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    key_variable: str | None = None
    concurrency: int = 16
    retries: int = 6
    timeout_seconds: float = 600
    options: dict[str, Any] = field(default_factory=dict)  # further fields of each request
    thinking_open: bool | None = None  # whether the server's template ends the prompt in <think>
    repeats_allowed: bool = False  # samples that are all the same are the model's doing, not the server's


class EndpointGenerator:
    """The server applies its own chat template, so of `prompt_format` only the other parts count."""

    def __init__(self, endpoint: Endpoint, decoding: Decoding, prompt_format: PromptFormat) -> None:
        _check(endpoint)
        self._endpoint, self._decoding, self._format = endpoint, decoding, prompt_format
        switches = prompt_format.template_options
        self._options = ({"chat_template_kwargs": switches} if switches else {}) | endpoint.options
        key = _key(endpoint)
        self._secrets = Secrets([("api_key", key)])
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key=key or "none",  # Given nothing, the client would send OpenAI's key to any server.
            max_retries=endpoint.retries,
            timeout=openai.Timeout(endpoint.timeout_seconds, connect=_SECONDS_TO_CONNECT),
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [self._limit_reading]}),
        )
        self._refused: set[str] = set()

    @property
    def settings(self) -> dict[str, Any]:
        endpoint = self._endpoint
        return {
            "model": endpoint.model,
            "endpoint": self._secrets.hide(endpoint.url.rstrip("/")),
            **asdict(self._decoding),
            "system": self._format.system,
            "instruction": self._format.instruction,
            "thinking_open": bool(endpoint.thinking_open),
            "request_options": self._secrets.hide_in(self._options),
        }

    def _limit_reading(self, response: Any) -> None:
        """The client's time-out is for each read, so a gateway that sends keep-alives would never reach it."""
        chunks, deadline = response.iter_raw, time.monotonic() + self._endpoint.timeout_seconds

        def until_deadline() -> Iterator[bytes]:
            for chunk in chunks():
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("The reply did not end within --timeout.")
                yield chunk

        response.iter_raw = until_deadline

    def dress(self, prompt: Messages) -> Messages:
        return self._format.messages(prompt)

    def generate(self, queries: Sequence[Query], stop: threading.Event) -> Iterator[Outcomes]:
        for outcome in spread([self._ask] * self._endpoint.concurrency, queries, stop):
            yield [outcome]

    def release(self) -> None:
        """It holds no device."""

    def _ask(self, query: Query) -> Reply | Failure:
        refused = set(self._refused)
        values = asdict(self._decoding) | {"seed": query.seed % _SEEDS}
        sent: dict[str, Any] = {name: value for name, value in values.items() if name not in refused}
        if "max_tokens" in refused:
            sent["max_completion_tokens"] = values["max_tokens"]
        messages: Any = [{"role": each["role"], "content": each["content"]} for each in query.messages]
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._endpoint.model, messages=messages, extra_body=self._options, **sent
            )
        except openai.APIStatusError as error:
            if error.code in ("unsupported_parameter", "unsupported_value") and error.param in {*_NEGOTIABLE} - refused:
                self._refused.add(str(error.param))
                return self._ask(query)
            cause = self._clean(f"status {error.status_code}: {error.body or error.message}")
            if error.status_code in _REFUSED_ALTOGETHER or error.code == "insufficient_quota":
                hint = " Name the key's environment variable with --api-key-env." if error.status_code == 401 else ""
                raise MathforgeError(f"{self.settings['endpoint']} refuses with {cause}{hint}") from None
            return Failure(cause, lasting=error.status_code in _REFUSED_FOR_ITS_CONTENT)
        except openai.APIError as error:
            return Failure(self._clean(f"{error.message} {error.__cause__ or ''}"))
        try:
            return self._reply(json.loads(response.content), sorted(refused - {"max_tokens"}))
        except (ValueError, LookupError, TypeError, AttributeError):
            return Failure(self._clean(f"the reply is no chat completion: {response.text}"))

    def _reply(self, completion: dict[str, Any], ignored: list[str]) -> Reply | Failure:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        message, ending = choice["message"], choice.get("finish_reason")
        text = message.get("content") or ""
        tokens, prompt_tokens = (usage.get(f"{part}_tokens") for part in ("completion", "prompt"))
        if not isinstance(text, str) or not all(isinstance(count, int | None) for count in (tokens, prompt_tokens)):
            raise TypeError
        if ending == "content_filter" or message.get("refusal"):
            return Failure("the endpoint declined to answer", lasting=True)
        if ending not in ("stop", "eos", "length"):
            return Failure(self._clean(f"the reply ended with {ending!r}"))
        thought_apart = bool(message.get("reasoning_content") or message.get("reasoning"))
        if not text and not (tokens or thought_apart or ending == "length"):
            return Failure("the reply is empty, and the model wrote no token")
        if self._endpoint.thinking_open is None and "</think>" in text and "<think>" not in text:
            raise MathforgeError(
                "A reply closes a <think> that it did not open, so one that is cut off would be graded on its "
                "thinking. If the server's template opens it, give --thinking-open, or else --no-thinking-open."
            )
        # Where the server takes the thinking out, what is left does not begin inside it.
        thinking_open = bool(self._endpoint.thinking_open) and not thought_apart
        return Reply(text, tokens, prompt_tokens, ending == "length", thinking_open, ignored)

    def _clean(self, text: str) -> str:
        """Servers quote the key in their errors."""
        return printable(" ".join(self._secrets.hide(text).split())[:_LONGEST_MESSAGE])


def _check(endpoint: Endpoint) -> None:
    try:
        parts = urlsplit(endpoint.url)
        is_plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_plain = False
    if not is_plain or "@" in parts.netloc or parts.query or not endpoint.url.isprintable():
        raise MathforgeError(
            "An endpoint is a plain URL such as http://127.0.0.1:8000/v1, with no password or query. "
            "A key goes in the environment variable that --api-key-env names."
        )
    if taken := [name for name in _OURS if name in endpoint.options]:
        raise MathforgeError(f"Request options cannot set {taken[0]}: the command does that.")


def _key(endpoint: Endpoint) -> str | None:
    variable = endpoint.key_variable or (_OPENAI_KEY if endpoint.url.startswith(_OPENAI_URL) else None)
    if variable is None:
        return None
    key = os.environ.get(variable, "").strip()
    if not key or not key.isascii() or not key.isprintable():
        # The name is not repeated: it may be the key itself.
        where = "The environment variable named for the key" if endpoint.key_variable else _OPENAI_KEY
        raise MathforgeError(f"{where} is not set, or holds characters that no key has.")
    return key
