"""Inequalities, intervals and their unions, as one form: a list of intervals and points."""

import re
from fractions import Fraction
from itertools import pairwise

from mathforge_verl.grading.scalars import Scalar, read_scalar
from mathforge_verl.grading.structure import Collection, Difference, Named, Node, Relation, Sequence, Union

_BELOW_ALL, _ABOVE_ALL = Scalar(r"-\infty"), Scalar(r"\infty")
_REAL_LINE = Sequence((_BELOW_ALL, _ABOVE_ALL), "()")
_VARIABLE = re.compile(r"(?:[a-df-zA-Z]|\\(?!pi|infty)[a-z]+|[A-Z]{2})(?:_\{\w+\})?(?:\([a-z]\))?|e")


def region(node: Node) -> tuple[Node, ...] | None:
    """None if the node describes no set of real numbers in a way this module knows."""
    match node:
        case Sequence(items=(Scalar(), Scalar())) | Scalar():
            return (node,)
        case Named():
            return region(node.value)
        case Union() | Collection():
            parts = [region(item) for item in node.items]
            if None in parts or len({_variable(item) for item in node.items} - {None}) > 1:
                return None
            return tuple(piece for part in parts for piece in part or ())
        case Difference(removed=Collection() as removed):
            return _without_points(region(node.whole), removed.items)
        case Relation():
            return _solutions(node)
    return None


def _variable(node: Node) -> str | None:
    if isinstance(node, Relation):
        names = [side for side in node.sides if _VARIABLE.fullmatch(side)]
        if len(node.sides) == 3:
            return node.sides[1] if node.sides[1] in names else None
        # In `x > e` and `a < x`, the other letter is a constant.
        return min(names, key=lambda name: (name != "x", name == "e"), default=None)
    return node.name if isinstance(node, Named) else None


def _solutions(relation: Relation) -> tuple[Node, ...] | None:
    variable = _variable(relation)
    if variable is None or len(relation.sides) > 3:
        return None
    position = 1 if len(relation.sides) == 3 else relation.sides.index(variable)
    sides = [read_scalar(side) for side in relation.sides]
    if relation.signs == (r"\ne",):
        return _without_points((_REAL_LINE,), (sides[1 - position],))
    if not set(relation.signs) <= {"<", r"\le"}:
        return None
    bounds = [_BELOW_ALL, *sides, _ABOVE_ALL]
    signs = ["<", *relation.signs, "<"]
    brackets = ("(" if signs[position] == "<" else "[") + (")" if signs[position + 1] == "<" else "]")
    return (Sequence((bounds[position], bounds[position + 2]), brackets),)


def _without_points(whole: tuple[Node, ...] | None, points: tuple[Node, ...]) -> tuple[Node, ...] | None:
    if not whole or len(whole) != 1 or not isinstance(interval := whole[0], Sequence):
        return None
    cuts = [interval.items[0], *sorted(points, key=_plain_value), interval.items[1]]
    brackets = interval.brackets[0] + ")(" * len(points) + interval.brackets[1]
    return tuple(Sequence(ends, brackets[2 * i : 2 * i + 2]) for i, ends in enumerate(pairwise(cuts)))


def _plain_value(node: Node) -> Fraction:
    return node.numeral.value if isinstance(node, Scalar) and node.numeral else Fraction(0)
