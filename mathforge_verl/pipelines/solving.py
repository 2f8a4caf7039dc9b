"""Has a model attempt problems, and grades the attempts as training does."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from mathforge_verl.data.prompt_format import Messages
from mathforge_verl.generation.interface import Reply
from mathforge_verl.grading import Verdict, grade
from mathforge_verl.grading.pool import POOL
from mathforge_verl.pipelines.asking import Asker

_GRADED_AT_ONCE = 1024


@dataclass(frozen=True)
class Task:
    id: str
    prompt: Messages  # as `Generator.dress` gives it
    gold: str


@dataclass(frozen=True)
class Attempt:
    task: int
    sample: int
    reply: Reply
    verdict: Verdict


def attempts(
    asker: Asker, stage: str, tasks: Sequence[Task], draws: Sequence[tuple[int, int]], last_number: bool
) -> Iterator[Attempt]:
    """`draws` pairs a task's position with a sample's number. A request that failed gives no attempt."""
    replies = asker.ask(stage, [(f"{tasks[task].id}, sample {sample}", tasks[task].prompt) for task, sample in draws])
    answered = ((task, sample, reply) for (task, sample), reply in zip(draws, replies, strict=True) if reply)
    while part := list(islice(answered, _GRADED_AT_ONCE)):
        verdicts = grade_replies(((reply, tasks[task].gold) for task, _, reply in part), last_number)
        yield from (Attempt(*each, verdict) for each, verdict in zip(part, verdicts, strict=True))


def grade_replies(replies_and_golds: Iterable[tuple[Reply, str]], last_number: bool) -> list[Verdict]:
    def grade_one(pair: tuple[Reply, str]) -> Verdict:
        reply, gold = pair
        return grade(
            reply.text, gold, last_number=last_number, truncated=reply.truncated, thinking_open=reply.thinking_open
        )

    with ThreadPoolExecutor(POOL.size) as threads:
        return list(threads.map(grade_one, replies_and_golds))


def same_answer(first: str, second: str) -> bool:
    return grade(rf"\boxed{{{first}}}", second).correct
