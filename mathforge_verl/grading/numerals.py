"""Plain numbers, read exactly, and the rule for decimals."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

# A gold decimal was rounded by whoever set the question. A response that rounds an exact gold has to earn it.
GOLD_DIGITS = 3
GOLD_PLACES = 2
ANSWER_DIGITS = 6

_DIGITS = r"(?:\d+\.?\d*|\.\d+)"
_DECIMAL = re.compile(rf"([-+]?{_DIGITS})(?:[eE]([-+]?\d{{1,4}})|\\cdot10\^\{{([-+]?\d{{1,4}})\}})?", re.A)
_FRACTION = re.compile(rf"([-+]?)(?:\\frac\{{(-?{_DIGITS})\}}\{{(-?{_DIGITS})\}}|({_DIGITS})/(-?{_DIGITS}))", re.A)
MIXED_NUMBER = re.compile(r"(?<![\d.])(\d+)(?:\\frac\{(\d+)\}\{(\d+)\}| (\d+)/(\d+))", re.A)
_REPEATING = re.compile(r"(\d*)\.(\d*)(?:\\(?:overline|bar|dot)\{(\d+)\}|\\(?:overline|bar|dot)(\d)|\((\d+)\))", re.A)


@dataclass(frozen=True)
class Numeral:
    value: Fraction
    last_place: Fraction | None = None
    """The worth of the last digit, if it was written as a decimal or an integer."""

    def tolerance(self, *, is_gold: bool) -> Fraction:
        """How far an exact value may lie from this numeral and still be what it rounds."""
        if self.last_place is None or self.value.denominator == 1:
            return Fraction(0)
        digits = GOLD_DIGITS if is_gold else ANSWER_DIGITS
        if abs(self.value) < self.last_place * 10 ** (digits - 1) or self.last_place > Fraction(1, 10**GOLD_PLACES):
            return Fraction(0)
        # The last digits of a printed float are noise.
        return max(self.last_place / 2, abs(self.value) / 10**15)


@lru_cache(maxsize=2**14)
def read_numeral(text: str) -> Numeral | None:
    if match := _DECIMAL.fullmatch(text):
        scale = Fraction(10) ** int(match[2] or match[3] or 0)
        return Numeral(Fraction(match[1]) * scale, scale / 10 ** len(match[1].partition(".")[2]))
    sign = -1 if text.startswith("-") else 1
    if match := _FRACTION.fullmatch(text):
        denominator = Fraction(match[3] or match[5])
        return Numeral(sign * Fraction(match[2] or match[4]) / denominator) if denominator else None
    if match := MIXED_NUMBER.fullmatch(text.removeprefix("-")):
        whole, above, below = (int(part) for part in match.groups() if part)
        return Numeral(sign * (whole + Fraction(above, below))) if above < below else None
    if match := _REPEATING.fullmatch(text.removeprefix("-")):
        whole_digits, fixed, cycle = (part for part in match.groups() if part is not None)
        tail = Fraction(int(cycle), 10 ** len(cycle) - 1)
        return Numeral(sign * (int(whole_digits + fixed or 0) + tail) / 10 ** len(fixed))
    return None


def same_numeral(answer: Numeral, gold: Numeral) -> bool:
    if answer.value == gold.value:
        return True
    if (answer.last_place and gold.last_place) or 1 in (answer.value.denominator, gold.value.denominator):
        return False
    return abs(answer.value - gold.value) <= answer.tolerance(is_gold=False) + gold.tolerance(is_gold=True)
