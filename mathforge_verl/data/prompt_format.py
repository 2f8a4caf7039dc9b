"""How a problem becomes prompt tokens, and where a response ends. Every command that prompts a model uses this."""

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from mathforge_verl.errors import MathforgeError
from mathforge_verl.storage import read_state, write_state

Messages = list[dict[str, Any]]

FILE_NAME = "prompt_format.json"
INSTRUCTION = r"Reason step by step, and put your final answer in \boxed{}."
ANSWER_FORMAT = r"(?i)\banswers?\b[^.\n]{0,60}(\\boxed($|[^{a-z]|\{ *\})|####|<answer>|\"Answer:)"

# For base models, which come with no template.
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ {'system': '', 'user': 'Question: ', 'assistant': 'Answer: '}[message.role] }}{{ message.content }}\n\n"
    "{% endfor %}{{ 'Answer:' if add_generation_prompt }}"
)

_THINKING_TAGS = ("<think>", "</think>")
_THINKING_SWITCH = "enable_thinking"
_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")
_PROMPTS_AT_ONCE = 4096


def with_instruction(messages: Messages, instruction: str | None) -> Messages:
    """Ends the last user message with `instruction`, unless the prompt has it or another on marking the answer."""
    if not instruction:
        return messages
    text = "\n".join(message["content"] for message in messages)
    if instruction.strip() in text or (re.search(ANSWER_FORMAT, instruction) and re.search(ANSWER_FORMAT, text)):
        return messages
    users = [number for number, message in enumerate(messages) if message["role"] == "user"]
    if not users:
        raise MathforgeError("A prompt has no user message to add the instruction to.")
    last = messages[users[-1]]
    extended = {**last, "content": f"{last['content'].rstrip()} {instruction.strip()}"}
    return [*messages[: users[-1]], extended, *messages[users[-1] + 1 :]]


@dataclass(frozen=True)
class PromptFormat:
    chat_template: str
    stop_tokens: tuple[int, ...]
    system: str | None = None  # replaces a problem's own system message
    instruction: str | None = None
    template_options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_model(
        cls, model: str, trust_remote_code: bool = False, day: date | None = None
    ) -> tuple["PromptFormat", Any]:
        """The format that a model was trained with here, or else its own. Also returns its tokenizer."""
        from transformers import AutoTokenizer, GenerationConfig  # Seconds that other commands should not pay.

        try:
            tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=trust_remote_code)
        except (OSError, ValueError) as error:
            raise MathforgeError(f"Cannot load the tokenizer of {model}: {error}") from error
        try:
            generation = GenerationConfig.from_pretrained(model)
        except OSError:  # The file is optional.
            generation = None
        return cls.load(model) or cls.of_tokenizer(tokenizer, generation, day), tokenizer

    @classmethod
    def of_tokenizer(cls, tokenizer: Any, generation_config: Any = None, day: date | None = None) -> "PromptFormat":
        template = tokenizer.get_chat_template() if tokenizer.chat_template else PLAIN_TEMPLATE
        # Some templates write today's date, which would give a resumed run other prompts.
        template = _TODAY.sub(lambda call: json.dumps((day or date.today()).strftime(call[2])), template)
        configured = getattr(generation_config, "eos_token_id", None)
        ends = {tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])}
        ends.add(_end_of_turn(tokenizer, template))
        return cls(template, tuple(sorted(ends - {None})))

    def changed(
        self,
        tokenizer: Any,
        system: str | None = None,
        instruction: str | None = None,
        thinking: bool | None = None,
        stop: Sequence[str] = (),
        template_options: Mapping[str, Any] | None = None,
    ) -> "PromptFormat":
        """None leaves a part as it is. `stop` names further end tokens."""
        if thinking is not None:
            if _THINKING_SWITCH not in self.chat_template:
                raise MathforgeError("The model's chat template has no thinking switch. Leave prompt.thinking unset.")
            if (template_options or {}).get(_THINKING_SWITCH, thinking) != thinking:
                raise MathforgeError(f"prompt.thinking conflicts with the template's {_THINKING_SWITCH}. Give one.")
        vocabulary = tokenizer.get_vocab() if stop else {}
        if unknown := [token for token in stop if token not in vocabulary]:
            raise MathforgeError(f"The stop token {unknown[0]!r} is not a single token of the model.")
        stop_tokens = tuple(sorted({*self.stop_tokens, *(vocabulary[token] for token in stop)}))
        if not stop_tokens:
            raise MathforgeError("The model has no end token, so no response would end. Name one in prompt.stop.")
        options = {**self.template_options, **(template_options or {})}
        return replace(self, stop_tokens=stop_tokens, template_options=options).worded(system, instruction, thinking)

    def worded(self, system: str | None, instruction: str | None, thinking: bool | None) -> "PromptFormat":
        """The changes that need no tokenizer, which is all that an endpoint takes."""
        return replace(
            self,
            system=self.system if system is None else system,
            instruction=self.instruction if instruction is None else instruction,
            template_options=self.template_options | ({} if thinking is None else {_THINKING_SWITCH: thinking}),
        )

    def messages(self, prompt: Messages) -> Messages:
        if self.system is not None:
            prompt = [{"role": "system", "content": self.system}, *(m for m in prompt if m["role"] != "system")]
        return with_instruction(prompt, self.instruction)

    def tokens(self, tokenizer: Any, prompts: Sequence[Messages]) -> Iterator[list[int]]:
        for start in range(0, len(prompts), _PROMPTS_AT_ONCE):
            conversations = [self.messages(prompt) for prompt in prompts[start : start + _PROMPTS_AT_ONCE]]
            try:
                batch = tokenizer.apply_chat_template(
                    conversations,
                    chat_template=self.chat_template,
                    add_generation_prompt=True,
                    return_dict=False,
                    **self.template_options,
                )
            except Exception as error:  # A template may raise anything.
                raise MathforgeError(f"The model's chat template rejects a prompt: {error}") from error
            yield from batch

    def is_cut_off(self, response: Sequence[int], limit: int) -> bool:
        return len(response) >= limit and response[-1] not in self.stop_tokens

    def text(self, tokenizer: Any, response: Sequence[int]) -> str:
        """Without special tokens, but with the thinking tags even where they are special: the grader needs them."""
        hidden = _special_tokens(tokenizer).union(self.stop_tokens)
        return tokenizer.decode([token for token in response if token not in hidden])

    def save(self, folder: str | Path) -> None:
        write_state(Path(folder, FILE_NAME), asdict(self))

    @classmethod
    def load(cls, folder: str | Path) -> "PromptFormat | None":
        file = Path(folder, FILE_NAME)
        if not file.is_file():
            return None
        saved = read_state(file)
        try:
            return cls(stop_tokens=tuple(saved.pop("stop_tokens")), **saved)
        except (KeyError, TypeError) as error:
            raise MathforgeError(f"{file} is damaged: {error!r}") from error


@functools.lru_cache(maxsize=4)
def _special_tokens(tokenizer: Any) -> frozenset[int]:
    added = tokenizer.added_tokens_decoder.items()
    return frozenset(number for number, token in added if token.special and token.content not in _THINKING_TAGS)


def _end_of_turn(tokenizer: Any, template: str) -> int | None:
    """The special token that the template puts after a reply. A base model may write it, and list only another."""
    reply = "1 2 1 2"
    conversation = [{"role": "user", "content": "?"}, {"role": "assistant", "content": reply}]
    try:
        text = tokenizer.apply_chat_template(conversation, chat_template=template, tokenize=False)
    except Exception:  # A template for prompts alone.
        return None
    _, found, after = text.rpartition(reply)
    for number, token in tokenizer.added_tokens_decoder.items():
        if found and token.special and after.lstrip().startswith(token.content):
            return number
    return None
