"""Equality of expressions, by exact arithmetic and then by values at fixed points. Only workers import this."""

import random
from collections.abc import Iterator

import sympy
from sympy.core.function import AppliedUndef

from mathforge_verl.grading.expressions import read_expression
from mathforge_verl.grading.numerals import read_numeral

_Point = dict[sympy.Symbol, sympy.Rational]

_DIGITS = 40
# Small and large, on both sides of zero, so that few domains and few corners are missed.
_RANGES = [(0, 1), (2, 9), (-1, 0), (-9, -2), (1, 2), (10, 40), *[(-9, 9)] * 6]
_LARGE_WHOLE_NUMBERS = (100, 1009, 4999)
_STEPPED = (sympy.floor, sympy.ceiling, sympy.Mod)
_UNDEFINED = (sympy.nan, sympy.zoo, sympy.oo, -sympy.oo)


class SympyAlgebra:
    def equal(self, answer: str, gold: str) -> bool:
        ours, theirs = read_expression(answer), read_expression(gold)
        if ours is None or theirs is None:
            return False
        if ours.has(*_UNDEFINED) or theirs.has(*_UNDEFINED):
            return ours == theirs and ours in (sympy.oo, -sympy.oo)
        if _rounds(gold, ours, is_gold=True) or _rounds(answer, theirs, is_gold=False):
            return True
        return _identical(_with_letters_of(theirs, ours), theirs)

    def proportional(self, answer: tuple[str, ...], gold: tuple[str, ...], *, keep_sign: bool) -> bool:
        ours, theirs = _left_minus_right(answer), _left_minus_right(gold)
        if ours is None or theirs is None or not theirs.free_symbols or ours.free_symbols != theirs.free_symbols:
            return False
        point = next(_points(ours, theirs))
        our_value, their_value = ours.xreplace(point), theirs.xreplace(point)
        if _vanishes(our_value, {}) or _vanishes(their_value, {}):
            return False
        factor = our_value / their_value
        return (not keep_sign or bool(factor.evalf().is_positive)) and _identical(ours, factor * theirs)


def _with_letters_of(gold: sympy.Expr, answer: sympy.Expr) -> sympy.Expr:
    """The constant of a general solution is `c` or `C`, and its multiple of π is `kπ` or `nπ`, as one likes."""
    ours, theirs = answer.free_symbols - gold.free_symbols, gold.free_symbols - answer.free_symbols
    names = {symbol.name for symbol in ours | theirs}
    if len(ours) == len(theirs) == 1 and (names == {"c", "C"} or (names == {"k", "n"} and gold.has(sympy.pi))):
        return answer.xreplace({ours.pop(): theirs.pop()})
    return answer


def _left_minus_right(sides: tuple[str, ...]) -> sympy.Expr | None:
    left, right = map(read_expression, sides)
    return None if left is None or right is None else left - right


def _rounds(text: str, exact: sympy.Expr, *, is_gold: bool) -> bool:
    numeral = read_numeral(text)
    tolerance = numeral.tolerance(is_gold=is_gold) if numeral else 0
    if not numeral or not tolerance or not exact.is_number or exact.is_Integer:
        return False
    distance = abs((exact - sympy.Rational(numeral.value)).evalf(_DIGITS))
    return bool(distance.is_Number and distance <= sympy.Rational(tolerance))


def _identical(ours: sympy.Expr, theirs: sympy.Expr) -> bool:
    difference = ours - theirs
    if difference.is_Rational:
        return difference == 0
    if difference.has(AppliedUndef):
        return sympy.expand_mul(difference) == 0
    if not difference.free_symbols:
        return _vanishes(difference, {})
    # `\sqrt{4/m}` is `2/\sqrt{m}` wherever both are real. Only if that is nowhere do complex values count.
    points = list(_points(ours, theirs))
    agreed = False
    for point in points:
        defined = [_is_defined(ours, point), _is_defined(theirs, point)]
        if all(defined):
            if not _vanishes(difference, point):
                return False
            agreed = True
        elif any(defined) and difference.has(sympy.Abs):  # The bars in `\ln|x|` are there for the domain.
            return False
    return agreed or all(_vanishes(difference, point) for point in points[:2])


def _is_defined(expression: sympy.Expr, point: _Point) -> bool:
    """`\\sqrt{x}\\sqrt{y}` is not defined for negative x and y, though its value is real."""
    roots = [power for power in expression.atoms(sympy.Pow) if not power.exp.is_Integer]
    return all(_value(part, point).is_real for part in (*roots, *expression.atoms(sympy.log), expression))


def _points(*expressions: sympy.Expr) -> Iterator[_Point]:
    generator = random.Random(0)
    both = sympy.Tuple(*expressions)
    symbols = sorted(both.free_symbols, key=str)
    whole_numbers = []
    if both.has(*_STEPPED, sympy.factorial, sympy.binomial) or any(p.base.is_negative for p in both.atoms(sympy.Pow)):
        whole_numbers = [*range(2, 14), *(_LARGE_WHOLE_NUMBERS if both.has(*_STEPPED) else ())]
    for index in range(len(whole_numbers) or len(_RANGES)):
        low, high = _RANGES[index % len(_RANGES)]
        point = {}
        for symbol in symbols:
            # Beside a floor, a factorial or `(-1)^n`, letters other than these stand for whole numbers.
            if whole_numbers and symbol.name not in ("x", "y", "z", "t"):
                offset = generator.randrange(12) if len(symbols) > 1 else 0
                point[symbol] = sympy.Integer(whole_numbers[index] + offset)
            else:
                point[symbol] = sympy.Rational(generator.randint(low * 997 + 1, high * 997 - 1), 997)
        yield point


def _value(expression: sympy.Expr, point: _Point, digits: int = _DIGITS) -> sympy.Expr:
    values = {symbol: value if value.is_Integer else sympy.Float(value, digits) for symbol, value in point.items()}
    return expression.xreplace(values).evalf(digits, maxn=4 * digits)


def _vanishes(difference: sympy.Expr, point: _Point) -> bool:
    """Rounding noise shrinks when the precision doubles; a real difference, however tiny, does not."""
    coarse, fine = (abs(_value(difference, point, digits)) for digits in (_DIGITS, 2 * _DIGITS))
    if not (coarse.is_Number and fine.is_Number and coarse.is_finite and fine.is_finite):
        return False
    if not coarse:
        return bool(fine < sympy.Rational(1, 10 ** (3 * _DIGITS // 2)))
    return bool(fine < coarse / 10 ** (_DIGITS // 2))
