"""Whether a rewrite may be trained on under its original's gold answer."""

import re
from typing import NamedTuple

from mathforge_verl.generation.interface import Reply
from mathforge_verl.grading import grade
from mathforge_verl.grading.vocabulary import NUMBER_WORDS
from mathforge_verl.pipelines.solving import same_answer
from mathforge_verl.pipelines.templates import labelled_line, spoken

_TAGGED = re.compile(r"(?s).*<rewrite>(.*?)(?:</rewrite>|$)")
_STRAY_TAG = re.compile(r"</?(?:rewrite|problem)>")
_SOLVED = re.compile(
    r"(?im)\\boxed\s*\{\s*[^\s}]|^[#*\s]*(?:final )?(?:answer|solution)[*\s]*:|^####"
    r"|(?:^|[.?!] )(?:\w+,? )?the (?:final )?answer (?:is\b|to [^.\n]{1,40} is[:\s$]*-?\d)"
)
_DECORATION = re.compile(r"\\(?:left|right|[,!;()\[\]])|\$|(?<=\\)[dt](?=frac)|(?<=\d),(?=\d{3}\b)")
# Any story or sub-problem is likely to have such a number or letter by chance.
_COMMON = re.compile(r"-?\d|10|[a-z]")
_STATED = r"(?:=|\b(?:is|are|be|equals?|equal to|gives?|gets?)\b)\s*"
_CHARACTERS_A_WORD = 12  # for text without spaces


class Rejection(NamedTuple):
    reason: str
    detail: str = ""


def rewrite_in(reply: Reply) -> str:
    """The last tagged text, or else all that the model said."""
    text = spoken(reply)
    return _STRAY_TAG.sub("", found[1] if (found := _TAGGED.match(text)) else text).strip()


def is_unusable(reply: Reply, rewrite: str) -> Rejection | None:
    if reply.truncated:
        return Rejection("cut-off")
    return None if any(map(str.isalnum, rewrite)) else Rejection("empty")


def breaks_a_rule(rewrite: str, question: str, gold: str, max_added_words: int) -> Rejection | None:
    if bare(rewrite) == bare(question):
        return Rejection("unchanged")
    words, characters = len(rewrite.split()) - len(question.split()), len(rewrite) - len(question)
    if words > max_added_words or characters > _CHARACTERS_A_WORD * max_added_words:
        return Rejection("over-long", f"adds {words} words and {characters} characters")
    if len(_SOLVED.findall(rewrite)) > len(_SOLVED.findall(question)):
        return Rejection("gives-answer", "has a boxed answer or a solution")
    if _states(rewrite, gold) > _states(question, gold) or _adds(rewrite, question, gold):
        return Rejection("gives-answer", f"has the answer {gold}")
    return None


def bare(text: str) -> str:
    """Equal for texts that differ only in layout."""
    return re.sub(r"\s|[.,?!:](?!\d)", "", _plain(text))


def _plain(text: str) -> str:
    return _DECORATION.sub("", text).casefold()


def _pattern(gold: str) -> str:
    """The answer in any spacing, and not as a part of a longer number or word."""
    spelled = re.sub(r"^0+(?=\d)", "", _plain(gold).strip())
    return r"(?<![\w.])" + r"\s*".join(map(re.escape, re.findall(r"[\w.]+|\S", spelled))) + r"(?!\w|\.\d)"


def _states(text: str, gold: str) -> int:
    """How often the text ends a sentence by saying that something is the answer's value."""
    stated = re.findall(rf"(?m){_STATED}{_pattern(gold)}\s*(?:[.!)]|$)", _plain(text))
    return len(stated) + grade(text, gold).correct


def _adds(rewrite: str, question: str, gold: str) -> bool:
    pattern = re.compile(_pattern(gold))
    is_new = pattern.search(_plain(rewrite)) and not pattern.search(_plain(question))
    return bool(is_new) and not _COMMON.fullmatch(re.sub(r"^0+(?=\d)", "", _plain(gold).strip()))


def judged(reply: Reply, rewrite: str, question: str, is_subproblem: bool) -> Rejection | None:
    """A judge that says neither yes nor no has not found the answers the same."""
    verdict = (labelled_line(reply, "Verdict") or "").strip("\"'").casefold()
    if verdict == "different":
        return Rejection("judged-different")
    if verdict != "same":
        return Rejection("no-verdict", "the judge was cut off" if reply.truncated else "")
    if not is_subproblem:
        return None
    replaced, answer = (labelled_line(reply, label) for label in ("Replaced number", "Sub-problem answer"))
    if not replaced or not answer or not re.search(r"\d|\\pi|π", replaced):
        return Rejection("no-verdict", "the judge does not give both numbers")
    if not _numbers_in(replaced) <= _numbers_in(question):  # A weak judge makes up two numbers that agree.
        return Rejection("wrong-subproblem", f"the original has no {replaced} to replace")
    if lost := _numbers_in(question) - _numbers_in(replaced) - _numbers_in(rewrite):
        return Rejection("wrong-subproblem", f"it replaced {replaced}, but {min(lost):g} is gone too")
    if not same_answer(answer, replaced):
        return Rejection("wrong-subproblem", f"its answer is {answer}, and it replaced {replaced}")
    return None


def _numbers_in(text: str) -> set[float]:
    text = re.sub(r"frac\s*(\d)(\d)", r"\1/\2", _plain(text))
    words = {NUMBER_WORDS[word] for word in re.findall(r"[a-z]+", text) if word in NUMBER_WORDS}
    return {*words, *map(float, re.findall(r"\d*\.?\d+", text))}
