"""What the pipelines need to know about problems."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from mathforge_verl.data.problems import Problems
from mathforge_verl.data.prompt_format import ANSWER_FORMAT, Messages
from mathforge_verl.data.questions import USUAL_INSTRUCTION
from mathforge_verl.data.tables import as_text
from mathforge_verl.errors import MathforgeError
from mathforge_verl.pipelines.asking import digest

_SENTENCE_START = re.compile(r"(?<=[.?!\n$])\s*(?=[A-Z])")
_LONGEST_INSTRUCTION = 200


def golds_of(problems: Problems) -> list[str]:
    return as_text(pc.struct_field(problems.table["reward_model"], "ground_truth")).to_pylist()


def drawn_rows(ids: list[str], count: int) -> list[int]:
    """A random choice that depends on the ids alone, so every model gets the same. A larger one holds a smaller."""
    return sorted(sorted(range(len(ids)), key=lambda row: digest(ids[row]))[:count])


def limited(problems: Problems, limit: int | None) -> Problems:
    if limit is None or limit >= len(problems):
        return problems
    return problems.where(np.isin(np.arange(len(problems)), drawn_rows(problems.ids, limit)))


def says_how_to_answer(prompt: Messages) -> bool:
    return any(re.search(ANSWER_FORMAT, message["content"]) for message in prompt)


def as_prompt(text: str) -> Messages:
    return [{"role": "user", "content": text}]


@dataclass(frozen=True)
class Question:
    """The question in a prompt's last user message, apart from the instruction before or after it."""

    prompt: Messages
    message: int
    start: int
    end: int

    @classmethod
    def of(cls, prompt: Messages, instruction: str | None = None) -> "Question":
        """`instruction` is one that would not be recognised."""
        users = [number for number, message in enumerate(prompt) if message["role"] == "user"]
        if not users:
            raise MathforgeError("A prompt has no user message, so its question cannot be found.")
        content = prompt[users[-1]]["content"]
        start, end = 0, len(content)
        if found := re.search(re.escape(instruction.strip()) if instruction else USUAL_INSTRUCTION, content):
            if content[: found.start()].strip():
                end = found.start() if not content[found.end() :].strip() else end
            else:
                start = found.end()
        else:
            last = max((match.end() for match in _SENTENCE_START.finditer(content)), default=0)
            if last and end - last < _LONGEST_INSTRUCTION and re.search(ANSWER_FORMAT, content[last:]):
                end = last
        text = content[start:end]
        return cls(prompt, users[-1], end - len(text.lstrip()), start + len(text.rstrip()))

    @property
    def text(self) -> str:
        return self.prompt[self.message]["content"][self.start : self.end]

    def replaced_by(self, text: str) -> Messages:
        message = self.prompt[self.message]
        content = message["content"][: self.start] + text + message["content"][self.end :]
        return [*self.prompt[: self.message], {**message, "content": content}, *self.prompt[self.message + 1 :]]
