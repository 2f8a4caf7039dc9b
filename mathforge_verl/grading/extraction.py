"""Finds the final answer in a response. Every scan is linear, as responses can be long and hostile."""

import re
from typing import NamedTuple

from mathforge_verl.grading.vocabulary import QUALIFIERS

_THINK_TAG = re.compile(r"(</?think>)")

_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-zA-Z])\s*(?:\{|(?P<bare>-?\d+(?:\.\d+)?|[A-Za-z](?=[$\\])))")
_BOX_OR_BRACE = re.compile(_BOX.pattern + r"|\\[\\{}]|[{}]")
_BLANK = re.compile(
    r"(?:\\phantom\{[^{}]*\}|\\(?:boxed|text[a-z]*|math(?:rm|bf)|q?quad|[lc]?dots|[ ,;:!])|[\s{}~$.?_])*"
)
_DISPLAY_EDGE = re.compile(r"\\[\[\]]|\$\$|\\(?:begin|end)\{[a-z*]+\}")
_FULL_STOP = re.compile(r"(?<!\bi\.e)(?<!\be\.g)(?<!\\right)(?<!\bRs)(?<!\\)[.!?](?=[\s$*]|\\[\])]|$)|[。！？]")
_ONLY_JOINS = re.compile(r"[\W_]*(?:(?:and|or|text|q?quad)[\W_]+)*")
_NEXT_BULLET = re.compile(r"[$\\)*,; ]*\n\s*[-*•] [$\\(* ]*")

_ANNOUNCEMENT = re.compile(
    r"""answer(?: [*_]{0,2}(?:\ to\ (?:the|this|your)\ \w+)?\ (?:is|would\ be|will\ be|should\ be)\b
                | s\ are\b
                | s?[*_ ]{0,3}[:：]
                | [* ]{0,3}(?=\n) )
    | <answer> | \#\#\#\#""",
    re.I | re.X,
)
_LEAD_IN = re.compile(r"[\s:*]*(?:\}\s*)?")
_DISPLAY = re.compile(r"\\\[.{0,1000}?\\\]|\$\$.{0,1000}?\$\$", re.S)
_END_OF_ANSWER = re.compile(
    r"\n|<[|｜/]|(?<!\bRs)(?<!\\right)\.(?=[*_$]{0,2}\s)|。|[ (](?:because|since|which|as|so|i\.e)\b"
    r"|(?:[,;]| and) (?:and )?(?:I|we|this|that)\b(?![^\n.]{0,200}\d)"
)
# Outside math mode, a number and "!" is more often cheer than a factorial.
_EXCLAIMED = re.compile(r"(-?[\d.,]+)!(?: [A-Z].*)?")
_EMPHASIS = re.compile(r"\*\*|__|^_|(?<!\^)[*_]$")
_SEEKING = re.compile(r"(?:check|verify|confirm) (?:the|this|our|my) (?:final )?$", re.I)
_REMARK = re.compile(r"(?:indeed |not |in)?(?:correct|right|wrong|valid|consistent|reasonable|verified)\b", re.I)
_HEADING = re.compile(r"[A-Za-z]{2}|\d+[.):] +\**[A-Za-z]")
_PROSE_START = re.compile(rf"(?!(?:at|less|more|{'|'.join(sorted(QUALIFIERS))}) )[A-Za-z']+ [A-Za-z]{{2}}")

_NUMBER = re.compile(
    r"""(?:(?<![\w)\]}])[-−]\\?\$?)?
    (?: (?:\d{1,9}\ ?)?\\[dt]?frac\{-?\d+\}\{\d+\}
      | (?<![\d^_.])(?<![\^_]\{)
        (?: \d{1,9}\ \d+/\d+
          | \d{1,2}:\d\d(?!\d)
          | (?:\d{1,3}(?:(?:,|\{,\}|,\\!)\d{3})+(?!\d)|\d+|(?<!\w)(?=\.\d))(?:\.\d+)?
            (?:e[-+]?\d+|/\d+(?:\.\d+)?|\^\{-?\d+\}|\^-?\d+)? )
      | (?<=[A-Za-z.)]\.)\d+ )
    (?:\ ?\\?%|\ (?:thousand|million|billion|trillion)\b)?""",
    re.X | re.A,
)


class _Box(NamedTuple):
    start: int
    end: int
    content: slice


def opens_thinking(prompt_text: str) -> bool:
    """Whether the response begins inside `<think>`. A prompt that only mentions the tag does not open it."""
    return prompt_text.rstrip().endswith("<think>")


def find_answers(response: str, *, last_number: bool, truncated: bool, thinking_open: bool) -> list[str]:
    """The final answer: empty if there is none, and several items if one sentence holds several different boxes."""
    text = without_thinking(response, thinking_open).replace("\xa0", " ").replace("\u202f", " ")  # No-break spaces.
    boxed = _boxed(text)
    if boxed is not None:
        return boxed
    announced = _announced(text, truncated)
    if last_number and not truncated and (announced is None or _PROSE_START.match(announced)):
        announced = _last_number(text) or announced
    return [announced] if announced else []


def _last_number(text: str) -> str | None:
    return next((numbers[-1] for line in reversed(text.splitlines()) if (numbers := _NUMBER.findall(line))), None)


def without_thinking(response: str, thinking: bool) -> str:
    spoken: list[str] = []
    for piece in _THINK_TAG.split(response):
        if piece == "<think>":
            thinking = True
        elif piece == "</think>":
            if not thinking:  # The prompt must have opened it.
                spoken.clear()
            thinking = False
        elif not thinking:
            spoken.append(piece)
    return "" if thinking else "\n".join(spoken)


def _boxed(text: str) -> list[str] | None:
    """None if the text boxes nothing; empty if its last box is cut off."""
    boxes, unclosed = _scan_boxes(text)
    boxes = [box for box in boxes if not _BLANK.fullmatch(text[box.content])]
    if unclosed is not None and (not boxes or unclosed >= boxes[-1].end):
        # Unless it was only repeating itself, the response was replacing its earlier answer.
        repeats = boxes and text[boxes[-1].content].strip().startswith(text[unclosed:].strip())
        if not repeats:
            return []
    if not boxes:
        return None
    first = len(boxes) - 1
    while first > 0 and _within_one_sentence(text, boxes[first - 1], boxes[first]):
        first -= 1
    return list(dict.fromkeys(text[box.content].strip() for box in boxes[first:]))


def _scan_boxes(text: str) -> tuple[list[_Box], int | None]:
    """The outermost closed boxes, and where the content of the last unclosed one begins."""
    boxes: list[_Box] = []
    opened: list[re.Match[str]] = []
    first = _BOX.search(text)
    for token in _BOX_OR_BRACE.finditer(text, first.start()) if first else ():
        if token["bare"]:
            boxes.append(_Box(token.start(), token.end(), slice(*token.span("bare"))))
        elif token[0].endswith("{") and token[0] != "\\{":
            opened.append(token)
        elif token[0] == "}" and opened and (opener := opened.pop())[0] != "{":
            while boxes and boxes[-1].start > opener.start():
                boxes.pop()
            boxes.append(_Box(opener.start(), token.end(), slice(opener.end(), token.start())))
    return boxes, next((token.end() for token in reversed(opened) if token[0] != "{"), None)


def _within_one_sentence(text: str, earlier: _Box, later: _Box) -> bool:
    gap = text[earlier.end : later.start]
    if _FULL_STOP.search(gap):
        return False
    if _NEXT_BULLET.fullmatch(gap):
        return True
    if _ONLY_JOINS.fullmatch(gap + " ") and any(join in gap for join in (",", "and", "or")):
        return True
    if text[earlier.content].endswith("."):
        return False
    # A line break around displayed math ends a sentence only if a capital follows.
    first, *after_edges = (piece.strip() for piece in _DISPLAY_EDGE.split(gap))
    if not after_edges:
        return "\n" not in gap
    return "\n" not in first and not any("\n" in piece or piece.lstrip("*# ")[:1].isupper() for piece in after_edges)


def _announced(text: str, truncated: bool) -> str | None:
    if "answer" not in text.lower() and "####" not in text:  # Many times faster than the pattern.
        return None
    cut_off = ""
    limit = len(text)
    for marker in reversed(list(_ANNOUNCEMENT.finditer(text))):
        # Looking no further than the next announcement keeps the scan linear.
        rest, limit = text[marker.end() : limit], marker.end()
        runs_to_the_end = marker.end() + len(rest) == len(text)
        rest = rest[_end_of(_LEAD_IN.match(rest)) :]
        display = _DISPLAY.match(rest)
        stop = _END_OF_ANSWER.search(rest)
        end = display.end() if display else stop.start() if stop else len(rest)
        answer = _EMPHASIS.sub("", rest[:end].strip().rstrip(".,")).strip().rstrip(".,")
        if exclaimed := _EXCLAIMED.fullmatch(answer):
            answer = exclaimed[1]
        if truncated and runs_to_the_end and not display and (not stop or rest.startswith(("\\[", "$$"))):
            cut_off = answer
        elif not _BLANK.fullmatch(answer) and not _REMARK.match(answer) and _announces(marker, answer, rest[end:]):
            return answer if answer.startswith(cut_off) else None
    return None


def _announces(marker: re.Match[str], answer: str, following: str) -> bool:
    """Tells announcements from Markdown headings, "check the answer:" and a line that happens to end in "answer"."""
    if marker[0] == "####":
        return not (_HEADING.match(answer + following[:40]) and following.strip(". \n"))
    before = marker.string[max(0, marker.start() - 40) : marker.start()].rpartition("\n")[2]
    if marker[0].lower().rstrip("* ") == "answer":
        return before.strip("#* ").lower() in ("", "final")
    return not (marker[0].endswith(":") and _SEEKING.search(before))


def _end_of(match: re.Match[str] | None) -> int:
    return match.end() if match else 0
