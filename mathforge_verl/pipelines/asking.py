"""Gets each reply once: from the journal if it is there, and otherwise from the model."""

import hashlib
import json
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from mathforge_verl.data.findings import printable
from mathforge_verl.data.prompt_format import Messages
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.interface import Failure, Generator, Query, Reply
from mathforge_verl.pipelines.journal import Journal, first_day
from mathforge_verl.pipelines.models import ModelChoice, open_model

# Each has had the client's retries, so this many in a row suggest that the server is down.
_FAILURES_IN_A_ROW = 8
_REPLIES_BEFORE_A_FIRST_CHECK = 64
# For telling a server that does not sample from a model that is sure of itself.
_CHARACTERS_THAT_WOULD_VARY, _FEWEST_PAIRS, _MOST_PAIRS, _MOST_REPEATED_SHARE = 60, 6, 500, 0.9


@dataclass(frozen=True)
class Asking:
    """What the commands share, whatever they ask."""

    seed: int = 0
    skip_failed: bool = False
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None


def digest(*values: Any) -> str:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).hexdigest()


class Asker:
    def __init__(self, choice: ModelChoice, generator: Generator, journal: Journal, asking: Asking) -> None:
        self.generator = generator
        self._choice, self._journal, self._asking = choice, journal, asking
        self._used: Counter[str] = Counter()
        self._seconds = 0.0
        self._ignored: set[str] = set()
        self._first_failure: str | None = None
        self._answered: list[Query] = []  # one that succeeded, in any stage

    def ask(self, stage: str, prompts: Sequence[tuple[str, Messages]]) -> Iterator[Reply | None]:
        """A reply for each named prompt, in order. The name sets the seed. None is a failure under `skip_failed`."""
        keys = [digest(name, messages) for name, messages in prompts]
        wanted = {
            key: self._query(*prompt) for key, prompt in zip(keys, prompts, strict=True) if key not in self._journal
        }
        if wanted:
            self._generate(stage, wanted, keys, prompts)
        self._note_an_answered(keys, prompts)
        self._check_sampled(keys, prompts)
        return map(self._read, keys)

    def _query(self, name: str, messages: Messages) -> Query:
        return Query(name, messages, int(digest(self._asking.seed, name), 16) % 2**63)

    def _check_sampled(self, keys: Sequence[str], prompts: Sequence[tuple[str, Messages]]) -> None:
        """Some servers accept a temperature and decode greedily, which would make every solve rate 0 or 1."""
        endpoint = self._choice.endpoint
        if not endpoint or endpoint.repeats_allowed or not self._choice.decoding.temperature:
            return
        pairs = (
            [self._journal.read(key)[0].text for key in keys[place - 1 : place + 1]]
            for place in range(1, len(keys))
            if prompts[place][1] == prompts[place - 1][1] and keys[place] != keys[place - 1]
            if keys[place] in self._journal and keys[place - 1] in self._journal
        )
        long_pairs = (pair for pair in pairs if len(pair[0]) >= _CHARACTERS_THAT_WOULD_VARY)
        same = [first == second for first, second in islice(long_pairs, _MOST_PAIRS)]
        if len(same) >= _FEWEST_PAIRS and sum(same) > _MOST_REPEATED_SHARE * len(same):
            raise MathforgeError(
                f"{sum(same)} of {len(same)} samples repeat the last word for word, so the server seems to ignore "
                f"the temperature. Make it sample and delete {self._journal.file}, or give --allow-repeats."
            )

    def _generate(
        self, stage: str, waiting: dict[str, Query], keys: Sequence[str], prompts: Sequence[tuple[str, Messages]]
    ) -> None:
        stop, failures = threading.Event(), []
        check_at: float = len(self._journal) + _REPLIES_BEFORE_A_FIRST_CHECK
        self._asking.progress(stage, len(keys) - len(waiting), len(keys))
        while waiting:
            since, in_a_row = time.monotonic(), 0
            for outcomes in self.generator.generate(list(waiting.values()), stop):
                keyed = {digest(query.name, query.messages): outcome for query, outcome in outcomes}
                if replies := {key: reply for key, reply in keyed.items() if isinstance(reply, Reply)}:
                    self._journal.add(replies, time.monotonic() - since)
                    self._used["new_replies"] += len(replies)
                    since, in_a_row = time.monotonic(), 0
                for key, outcome in keyed.items():
                    query = waiting.pop(key)
                    if isinstance(outcome, Failure):
                        failures.append(f"{printable(query.name)}: {outcome.cause}")
                        in_a_row += not outcome.lasting
                        if in_a_row >= _FAILURES_IN_A_ROW or (outcome.lasting and not self._asking.skip_failed):
                            stop.set()
                if len(self._journal) >= check_at:  # Before the whole pass is paid for.
                    check_at = math.inf
                    self._check_sampled(keys, prompts)
                self._asking.progress(stage, len(keys) - len(waiting), len(keys))
            self._note_an_answered(keys, prompts)
            if not (stop.is_set() and self._asking.skip_failed and self._still_answers()):
                break
            stop.clear()
        if not failures:
            return
        self._first_failure = self._first_failure or failures[0]
        if stop.is_set() or not self._asking.skip_failed or not len(self._journal):
            option = "" if self._asking.skip_failed else " To go on without those that fail, add --skip-failed."
            raise MathforgeError(
                f"{len(failures):,} request(s) failed, the first being {failures[0].rstrip('.')}. "
                f"{len(self._journal):,} replies are saved, and the same command asks only for the rest.{option}"
            )

    def _note_an_answered(self, keys: Sequence[str], prompts: Sequence[tuple[str, Messages]]) -> None:
        answered = (self._query(*prompt) for key, prompt in zip(keys, prompts, strict=True) if key in self._journal)
        self._answered = self._answered or list(islice(answered, 1))

    def _still_answers(self) -> bool:
        """Repeats a request that succeeded, to tell a server that is down from a question that always fails."""
        batches = self.generator.generate(self._answered, threading.Event())
        return any(isinstance(outcome, Reply) for batch in batches for _, outcome in batch)

    def _read(self, key: str) -> Reply | None:
        if key not in self._journal:
            self._used["failed"] += 1
            return None
        reply, seconds = self._journal.read(key)
        self._used.update(replies=1, prompt_tokens=reply.prompt_tokens or 0, reply_tokens=reply.tokens or 0)
        self._used["uncounted"] += reply.tokens is None or reply.prompt_tokens is None
        self._seconds += seconds
        self._ignored.update(reply.ignored)
        return reply

    def record(self) -> dict[str, Any]:
        """The model, its settings, and the cost of the replies that were read, whenever they were generated."""
        used, prices = self._used, self._choice.prices
        tokens = {name: None if used["uncounted"] else used[name] for name in ("prompt_tokens", "reply_tokens")}
        price = price_of(used["prompt_tokens"], used["reply_tokens"], None if used["uncounted"] else prices)
        settings = self.generator.settings | {"seed": self._asking.seed} | dict.fromkeys(sorted(self._ignored))
        counts = {name: used[name] for name in ("replies", "new_replies", "failed")}
        cost = counts | tokens | {"seconds": round(self._seconds, 1), "price": price}
        return {"model": self._choice.record(), "settings": settings, "cost": cost}

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._ignored:
            notes.append(f"{self._choice.model} does not take {', '.join(sorted(self._ignored))}, and used its own.")
        if failed := self._used["failed"]:
            notes.append(f"{failed:,} request(s) failed and are left out. The first was {self._first_failure}")
        return notes


def price_of(prompt_tokens: int, reply_tokens: int, prices: tuple[float, float] | None) -> float | None:
    return (prompt_tokens * prices[0] + reply_tokens * prices[1]) / 1e6 if prices else None


@contextmanager
def open_asker(
    choice: ModelChoice, file: Path, asking: Asking, settings: Mapping[str, Any] | None = None
) -> Iterator[Asker]:
    """`file` is the journal, in a folder whose lock the caller holds. `settings` must stay as they are to resume."""
    choice = replace(choice.pinned(), day=first_day(file))
    with open_model(choice, file.with_name(f".{file.stem}.export")) as generator:
        fixed = generator.settings | {"seed": asking.seed, "day": str(choice.day)} | dict(settings or {})
        with closing(Journal(file, fixed)) as journal:
            yield Asker(choice, generator, journal, asking)
