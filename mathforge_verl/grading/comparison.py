"""Whether an answer says what the gold says.

The same comparison runs first in the calling process, where it stops at the first value that needs algebra, and then,
if it stopped, in a worker.
"""

import re
from typing import Protocol

from mathforge_verl.grading.numerals import read_numeral, same_numeral
from mathforge_verl.grading.regions import region
from mathforge_verl.grading.scalars import Scalar, read_scalar
from mathforge_verl.grading.spelling import respell
from mathforge_verl.grading.structure import (
    Choice,
    Collection,
    Difference,
    Matrix,
    Named,
    Node,
    Relation,
    Sequence,
    Union,
    read,
    readings,
)
from mathforge_verl.grading.vocabulary import UNITS

_FUNCTION = re.compile(r"(.+)\(([a-z])\)")
# Only in an answer: data sets space out products such as `2 m`, but models write `2m`.
_ONE_LETTER_UNIT = re.compile(r"^(\$?-?[\d.,]+)(?: |\\[, ;])+([mgshLNJWV])(?=(?:/s)?(?:\^\{?[23]\}?|[²³])?\$?$)")
_INFINITIES = (r"\infty", r"-\infty")


class Algebra(Protocol):
    def equal(self, answer: str, gold: str) -> bool:
        """Whether two expressions have the same value."""

    def proportional(self, answer: tuple[str, ...], gold: tuple[str, ...], *, keep_sign: bool) -> bool:
        """Whether left minus right of one pair of sides is a constant multiple of that of the other."""


class NeedsAlgebra(Exception):
    pass


class NoAlgebra:
    def equal(self, answer: str, gold: str) -> bool:
        raise NeedsAlgebra

    def proportional(self, answer: tuple[str, ...], gold: tuple[str, ...], *, keep_sign: bool) -> bool:
        raise NeedsAlgebra


class Comparison:
    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra

    def matches(self, answer: str, gold: str) -> bool:
        if respell(answer) == respell(gold):
            return True
        spellings = dict.fromkeys([_ONE_LETTER_UNIT.sub(r"\1\\text{ \2}", answer), answer])
        return any(
            self._same(ours, theirs) for each in spellings for ours in readings(each) for theirs in readings(gold)
        )

    def _same(self, answer: Node, gold: Node) -> bool:
        if answer == gold:
            return True
        match answer, gold:
            case Scalar(), Scalar():
                return self._same_scalar(answer, gold)
            case Choice(), Choice():
                return answer.letter == gold.letter
            case Choice(), _:
                # "(A) (B)" names two options.
                names_options = isinstance(answer.value, Scalar) and re.search(r'\("?[A-E]"?\)', answer.value.text)
                return not names_options and (self._same(answer.letter, gold) or self._same(answer.value, gold))
            case _, Choice():
                return self._same(answer, gold.letter) or self._same(answer, gold.value)
            case Named(), Named():
                return self._same_named(answer, gold)
            case Named(equation=Relation() as equation), Relation(signs=("=",)):
                return self._same_relation(equation, gold)
            case Relation(signs=("=",)), Named(equation=Relation() as equation):
                return self._same_relation(answer, equation)
            case Relation(), Relation():
                return self._same_relation(answer, gold)
            case Collection(), Collection():
                return self._same_unordered(_members(answer), _members(gold)) or self._same_region(answer, gold)
            case Named(), _:
                return self._same(answer.value, gold) or self._same_region(answer, gold)
            case _, Named():
                return self._same(answer, gold.value) or self._same_region(answer, gold)
            case Relation(signs=("=",)), Scalar():
                return not _is_curve(answer) and self._same(read(answer.sides[1]), gold)
            case Scalar(), Relation(signs=("=",)):
                return not _has_variable(gold.sides[0]) and self._same(answer, read(gold.sides[1]))
            # `1/2 or 0.5` spells one value twice, and is no hedge.
            case Collection(), Scalar() | Sequence() if len(answer.items) == 1 or (answer.is_set and answer.items):
                return all(self._same(item, gold) for item in answer.items) or self._same_region(answer, gold)
            case Scalar() | Sequence(), Collection(items=(only,)):
                return self._same(answer, only)
            case Sequence(), Sequence():
                return answer.brackets == gold.brackets and self._same_in_order(answer.items, gold.items)
            case Matrix(), Matrix():
                return answer.columns == gold.columns and self._same_in_order(answer.items, gold.items)
        ours, theirs = _coordinates(answer), _coordinates(gold)
        if ours and theirs and self._same_in_order(ours, theirs):
            return True
        return self._same_region(answer, gold)

    def _same_in_order(self, answer: tuple[Node, ...], gold: tuple[Node, ...]) -> bool:
        return len(answer) == len(gold) and all(map(self._same, answer, gold))

    def _same_unordered(self, answer: tuple[Node, ...], gold: tuple[Node, ...]) -> bool:
        if len(answer) != len(gold):
            return False
        # Pairing equal spellings first spares most lists any algebra.
        left, others = list(gold), []
        for item in answer:
            if item in left:
                left.remove(item)
            else:
                others.append(item)
        for item in others:
            partner = next((candidate for candidate in left if self._same(item, candidate)), None)
            if partner is None:
                return False
            left.remove(partner)
        return True

    def _same_region(self, answer: Node, gold: Node) -> bool:
        if not (_is_region(answer) or _is_region(gold)):
            return False
        ours, theirs = region(answer), region(gold)
        return ours is not None and theirs is not None and self._same_unordered(ours, theirs)

    def _same_named(self, answer: Named, gold: Named) -> bool:
        ours, theirs = _FUNCTION.fullmatch(answer.name), _FUNCTION.fullmatch(gold.name)
        if ours and theirs and ours[1] == theirs[1] and ours[2] != theirs[2] and answer.equation:
            return self._same(read(_rename(answer.equation.sides[1], ours[2], theirs[2])), gold.value)
        if _may_name_one_thing(answer.name, gold.name):
            return self._same(answer.value, gold.value)
        return bool(answer.equation and gold.equation and self._same_relation(answer.equation, gold.equation))

    def _same_relation(self, answer: Relation, gold: Relation) -> bool:
        if answer.signs != gold.signs:
            return False
        if self._same_in_order(tuple(map(read_scalar, answer.sides)), tuple(map(read_scalar, gold.sides))):
            return True
        if len(gold.signs) > 1:
            return False
        return self._algebra.proportional(answer.sides, gold.sides, keep_sign=gold.signs[0] in ("<", r"\le"))

    def _same_scalar(self, answer: Scalar, gold: Scalar) -> bool:
        if not (answer.words <= gold.words or gold.words <= answer.words):
            return False
        if answer.sign != gold.sign and _has_unit(answer) and _has_unit(gold):
            return False
        if answer.minutes is not None and gold.minutes is not None:
            return answer.text == gold.text or answer.minutes == gold.minutes
        if (answer.is_phrase and gold.letters) or (gold.is_phrase and answer.letters):
            return answer.letters == gold.letters
        if _is_prose(answer.text) or _is_prose(gold.text):
            return answer.text.casefold() == gold.text.casefold()
        if self._same_value(answer.text, gold.text):
            return True
        if answer.sign == gold.sign:
            return False
        if "%" in (answer.sign, gold.sign):
            return self._same_value(_as_share(answer), _as_share(gold))
        # Without π, the side that has no degree sign is not in radians.
        return r"\pi" in (gold if answer.sign else answer).text and self._same_value(
            _in_radians(answer), _in_radians(gold)
        )

    def _same_value(self, answer: str, gold: str) -> bool:
        if answer == gold:
            return True
        ours, theirs = read_numeral(answer), read_numeral(gold)
        if ours and theirs:
            return same_numeral(ours, theirs)
        if (ours or answer in _INFINITIES) and (theirs or gold in _INFINITIES):
            return False
        return self._algebra.equal(answer, gold)


def _members(collection: Collection) -> tuple[Node, ...]:
    """Repeats count in a list, such as one of roots, but not in a set."""
    return tuple(dict.fromkeys(collection.items)) if collection.is_set else collection.items


def _coordinates(node: Node) -> tuple[Node, ...] | None:
    """The entries of a point or vector, however it is written."""
    match node:
        case Sequence(brackets="()"):
            return None if any(Scalar(end) in node.items for end in _INFINITIES) else node.items
        case Sequence(brackets="[]") if len(node.items) > 2:
            return node.items
        case Matrix() if node.columns in (1, len(node.items)):
            return node.items
        case Collection(is_set=False):
            named = {item.name: item for item in node.items if isinstance(item, Named)}
            if not named:
                return node.items
            if len(named) == len(node.items):
                return tuple(named[name] for name in (sorted(named) if set(named) <= set("xyz") else named))
    return None


def _is_region(node: Node) -> bool:
    if isinstance(node, Collection):
        return any(map(_is_region, node.items))
    return isinstance(node, Union | Difference | Relation)


def _has_unit(scalar: Scalar) -> bool:
    return bool(scalar.sign or scalar.words & UNITS.keys() - {"in"})  # "in" is as often the word as the inch.


def _is_curve(equation: Relation) -> bool:
    """`a + b = 5` answers 5, but `x + y = 0` and `x^2 + y^2 = 1` are in standard form, and answer no number."""
    left, right = equation.sides
    return right == "0" or (right == "1" and "x^{2}" in left and "y^{2}" in left)


def _may_name_one_thing(answer: str, gold: str) -> bool:
    """`y` may stand for `f(x)` and `M` for "maximum", but `y` is not `x`."""

    def kind(name: str) -> list[bool]:
        return ['"' in name, "(" in name, "," in name]

    def plain(name: str) -> str:
        return re.sub(r"(?<=^x)_\{\d\}| ", "", name.casefold() if '"' in name else name)

    return plain(answer) == plain(gold) or kind(answer) != kind(gold)


def _rename(text: str, old: str, new: str) -> str:
    swap = {old: new, new: old}
    return re.sub(r"\\[a-zA-Z]+|[a-z]", lambda match: swap.get(match[0], match[0]), text)


def _is_prose(text: str) -> bool:
    return bool(re.search(r'"\w\w', text))


def _has_variable(text: str) -> bool:
    return any(map(str.isalpha, re.sub(r"\\(?:frac|sqrt|cdot|binom|pi)", "", text)))


def _as_share(scalar: Scalar) -> str:
    if scalar.sign != "%":
        return scalar.text
    # With an exponent, a decimal keeps its digits and so its right to be a rounding.
    return f"{scalar.text}e-2" if re.fullmatch(r"-?[\d.]+", scalar.text) else rf"\frac{{{scalar.text}}}{{100}}"


def _in_radians(scalar: Scalar) -> str:
    return f"({scalar.text})°" if scalar.sign else scalar.text
