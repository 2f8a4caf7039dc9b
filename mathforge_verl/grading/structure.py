"""Reads a respelled answer as a tree of lists, tuples, matrices and relations, with scalars for leaves."""

import re
from dataclasses import dataclass
from functools import lru_cache

from mathforge_verl.grading.brackets import deepest_nesting, enclosed, split, split_keeping
from mathforge_verl.grading.numerals import read_numeral
from mathforge_verl.grading.scalars import Scalar, read_scalar
from mathforge_verl.grading.spelling import respell


@dataclass(frozen=True)
class Collection:
    """A set, or a list whose order does not matter."""

    items: tuple["Node", ...]
    is_set: bool = False


@dataclass(frozen=True)
class Sequence:
    """A tuple, an interval, or a ratio of three or more terms."""

    items: tuple["Node", ...]
    brackets: str


@dataclass(frozen=True)
class Matrix:
    items: tuple[Scalar, ...]
    columns: int


@dataclass(frozen=True)
class Union:
    items: tuple["Node", ...]


@dataclass(frozen=True)
class Difference:
    whole: "Node"
    removed: "Node"


@dataclass(frozen=True)
class Relation:
    """A chain such as `0 < x \\le 1` or `a + b = 5`. Inequalities are turned to read from small to large."""

    sides: tuple[str, ...]
    signs: tuple[str, ...]


@dataclass(frozen=True)
class Named:
    """`x = 6`, `f(n) = 2n`, `x \\in (0, 1)` or `Maximum: 2`."""

    name: str
    value: "Node"
    equation: Relation | None = None


@dataclass(frozen=True)
class Choice:
    """An option with its text, as in `(B) 12`."""

    letter: Scalar
    value: "Node"


Node = Scalar | Collection | Sequence | Matrix | Union | Difference | Relation | Named | Choice

DEEPEST_NESTING = 30

_SEPARATOR = r'(?:[,;]|\\newline|(?i:"(?:and|or|或|和)"))(?: ?(?i:"(?:and|or)"))?'
_RELATION = r"[=<>]|\\(?:le|ge|ne|in|approx)(?![a-zA-Z])"
_TURNED = {">": "<", r"\ge": r"\le"}
_GROUPED_DIGITS = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
# Says only what kind of number a letter stands for: `, k \in \mathbb{Z}`, "for all real x".
_NUMBER_SET = r"\\in ?(?:\\mathbb ?\{?[NZQRC]\}?|[NZQR]|\(-\\infty,\\infty\))(?:[_^]\{[>+*0]+\})?"
_ROUTINE_CONDITION = re.compile(
    rf'(?<=.)(?:,? ?\(?(?:"(?:for|where)"|\\forall)'
    rf'(?:"(?!and"|or")[^"]*"|{_NUMBER_SET}|[a-zA-Z ]|,(?=[a-z]))+'
    rf'|[,(][a-z]{_NUMBER_SET})\)?(?=$|[,;]|"(?:and|or)")'
)
_RESTRICTION = re.compile(r'"(?:odd|even|prime|not|except|negative)"')
_CONDITION_WORD = re.compile(r'"(?:for|if|when|where|with|at|on|unless)"|[|:(][a-z]$')
_CHOICE = re.compile(r'\("?([A-E])"?\) ?(?=[-\d"\\])(.+)|"?([A-E])"?(?:\)|\.(?!\d*$)) ?(.+)')
_LABEL = re.compile(r'((?:"[^"]{2,}" ?)+\d?):(.+)|((?:"[^"]{2,}" ?)+)"(?:is|are)" ?(.+)')
_NAME = re.compile(
    r"""\|?(?:"[^"]*"\ ?|\\(?!frac|sqrt|pi|infty)[a-zA-Z]+(?![a-zA-Z])\ ?|[a-zA-Z]\ ?
    |'|\{[a-zA-Z]+\}|\^\{-1\}|_\{[^{}]*\})+
    (?:\([^()]*\))?\|?""",
    re.X,
)
_MAYBE_EULER = re.compile(r"-?\d+e[-+]\d")
_PLUS_MINUS = re.compile(r"\\(pm|mp)(?![a-zA-Z]) ?")


@lru_cache(maxsize=2**14)
def readings(text: str) -> tuple[Node, ...]:
    """Usually one tree; two where the text is ambiguous, as `100,200` and `2e-1` are."""
    text = respell(text)
    if deepest_nesting(text) > DEEPEST_NESTING:
        return ()
    text = _ROUTINE_CONDITION.sub(lambda match: match[0] if _RESTRICTION.search(match[0]) else "", text)
    if _MAYBE_EULER.fullmatch(text):
        return read(text), read(text.replace("e", r"\cdot e"))
    if not _GROUPED_DIGITS.search(text) or re.search(r"[(\[]|\\\{", text):
        return (read(text),)
    return read(_GROUPED_DIGITS.sub(lambda match: match[0].replace(",", ""), text)), read(text)


def read(text: str) -> Node:
    text = text.strip()
    if text.isdigit():
        return Scalar(text)
    pieces = [piece for piece in split(text, _SEPARATOR) if piece]
    if len(pieces) > 1 or (_PLUS_MINUS.search(text) and not text.startswith(r"\{")):
        items = _read_items(pieces)
        chain = '"and"' in text and (_as_chain(items) or _as_chain(items[::-1]))
        return chain or Collection(items, is_set='"or"' in text)
    return _read_item(pieces[0] if pieces else text)


def _as_chain(items: tuple[Node, ...]) -> Relation | None:
    """`1 < x` and `x < 3` are `1 < x < 3`. With the bounds the other way round, "and" is loose talk for a union."""
    match items:
        case [Relation((low, middle), ("<" | r"\le" as first,)), Relation((same, high), ("<" | r"\le" as second,))]:
            lower, upper = read_numeral(low), read_numeral(high)
            if middle == same and _NAME.fullmatch(middle) and not (lower and upper and lower.value >= upper.value):
                return Relation((low, middle, high), (first, second))
    return None


def _read_items(pieces: list[str]) -> tuple[Node, ...]:
    return tuple(_read_item(each) for piece in pieces for each in _both_signs(piece))


def _both_signs(text: str) -> list[str]:
    r"""Signs go together, except in a tuple such as `(\pm 1, \pm 2)`, where they go their own ways."""
    count = len(_PLUS_MINUS.findall(text))
    if not count:
        return [text]
    independent = count <= 3 and r"\mp" not in text and "," in text

    def with_sign(upper: bool) -> str:
        return _PLUS_MINUS.sub(lambda m: "+" if (m[1] == "pm") == upper else "-", text, count=int(independent))

    return [*_both_signs(with_sign(True)), *_both_signs(with_sign(False))]


def _read_item(text: str) -> Node:
    text = text.strip("& ") if "matrix" in text else text.replace("&", "")
    if (choice := _CHOICE.fullmatch(text)) and not _CHOICE.match(rest := choice[2] or choice[4]):
        return Choice(Scalar(f"({choice[1] or choice[3]})"), read_scalar(rest))
    if (label := _LABEL.fullmatch(text)) and not _LABEL.match(value := label[2] or label[4]):
        name = label[1] or label[3]
        if re.search(r"[\d\\]", value) or label[1]:
            return Named(name.strip(), _read_item(value))
    sides, signs = split_keeping(text, _RELATION)
    if signs:
        return _read_relation(sides, signs)
    if len(parts := split(text, r"\\cup(?![a-zA-Z])")) > 1:
        return Union(tuple(map(_read_item, parts)))
    if len(parts := split(text, r"\\setminus|-(?=\\\{)")) == 2:
        return Difference(*map(_read_item, parts))
    if len(parts := split(text, ":")) > 2:
        return Sequence(tuple(map(read_scalar, parts)), "::")
    if (group := enclosed(text)) and (node := _read_group(*group)):
        return node
    factor, begin, rest = text.partition(r"\begin{matrix}")
    if factor and begin and isinstance(matrix := _read_item(begin + rest), Matrix):
        factor = "-1" if factor == "-" else factor.removesuffix(r"\cdot")
        return Matrix(tuple(Scalar(f"({factor})({cell.text})") for cell in matrix.items), matrix.columns)
    return read_scalar(text)


def _read_relation(sides: list[str], signs: list[str]) -> Node:
    if not sides[0] and signs[0] in ("=", r"\approx"):
        sides, signs = sides[1:], signs[1:]
    # `\frac{1}{3} \approx 0.33` says the exact value; `x \approx 0.33` has only the rounded one.
    if signs[-1:] == [r"\approx"] and not (len(signs) == 1 and _NAME.fullmatch(sides[0])):
        sides, signs = sides[:-1], signs[:-1]
    if not signs:
        return _read_item(sides[0])
    # In `f(x) = 1 for x = 2` the last side is no value of the first.
    is_chain = set(signs) <= {"=", r"\approx"} and not any(map(_CONDITION_WORD.search, sides[1:-1]))
    if is_chain or signs == [r"\in"]:
        equation = Relation((sides[0], sides[-1]), ("=",))
        if _NAME.fullmatch(sides[0]):
            return Named(sides[0], _read_item(sides[-1]), None if r"\in" in signs else equation)
        names, values = _read_item(sides[0]), _read_item(sides[-1])
        if isinstance(names, Sequence):
            return Named(sides[0], values)
        return equation
    if set(signs) <= set(_TURNED):
        return Relation(tuple(reversed(sides)), tuple(_TURNED[sign] for sign in reversed(signs)))
    return Relation(tuple(sides), tuple(signs))


def _read_group(opening: str, inside: str, closing: str) -> Node | None:
    if opening == r"\begin{matrix}":
        rows = [split(row, "&") for row in split(inside, r"\\newline") if row]
        if len({len(row) for row in rows}) != 1:
            return None
        return Matrix(tuple(read_scalar(cell) for row in rows for cell in row), len(rows[0]))
    if opening.startswith(r"\begin"):
        return None
    if opening == r"\{":
        if builder := re.fullmatch(r"[a-z](?:\\in\(-\\infty,\\infty\))?[|:](.+)", inside):
            return read(builder[1])
        return Collection(_read_items([piece for piece in split(inside, _SEPARATOR) if piece]), is_set=True)
    pieces = split(inside, "[,;]")
    if len(pieces) > 1:
        items = _read_items(pieces)
        return Collection(items, is_set=True) if opening == "{" else Sequence(items, opening + closing)
    # `(C)` keeps its brackets, which mark it as a choice.
    if opening + closing in ("()", "{}", "[]") and not (opening == "(" and len(inside) == 1 and inside.isalpha()):
        return None if opening == "[" and "matrix" not in inside else _read_item(inside)
    return None
