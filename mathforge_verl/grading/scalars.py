"""One value, apart from the unit or words around it."""

import re
from dataclasses import dataclass
from fractions import Fraction

from mathforge_verl.grading.numerals import Numeral, read_numeral
from mathforge_verl.grading.vocabulary import FILLERS, MULTIPLIERS, NUMBER_WORDS, QUALIFIERS, UNITS

_WORD = re.compile(r'"([^"]*)"')
_LEADING_WORDS = re.compile(r'(?:"[^"]{2,}" ?)+(?=[-\d\\(.])')
# Begins with a word or a sign, then runs over compound units such as `"kg"\cdot"m"/s^{2}`.
_TRAILING_UNIT = re.compile(
    r'(?<=[\w})\]!.]) ?(?:[%°][CF]?|(?:\\mu ?)?\(?"[^"]*"|\\Omega|\\AA)'
    r'(?:"[^"]*"|/[a-z]\b|[ /.()-]|\\cdot|\^\{-?\d\})*$'
)
_BASE = re.compile(r"\(?([0-9][0-9A-Z.]*|[A-F][0-9A-F]+)\)?_\{(?:\(?(\d+)\)?|\"(\w+)\")\}")
_RESIDUE = re.compile(r'(\d+)(?:\\pmod|\((?:"mod"|\\b?mod)) ?\{?(\d+)\}?\)?')
# A power in words, or a variable that was set upright. `N` and `K` are units.
_NO_UNIT = re.compile(r'"[xyznk]"|(?i:"(?:square|cube)" "of")')
_MULTIPLIER = re.compile(rf'(?i)(.+?) ?"({"|".join(MULTIPLIERS)})"(.*)')
_CLOCK = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)")
_ONLY_LETTERS = re.compile(r"\(?[^\W\d_]\)?|(?:[^\W\d_]|[\"' .,]|(?<=\")-(?=\"))+")


@dataclass(frozen=True)
class Scalar:
    text: str
    sign: str = ""
    """`%`, `°` or nothing."""
    words: frozenset[str] = frozenset()

    @property
    def numeral(self) -> Numeral | None:
        return read_numeral(self.text)

    @property
    def minutes(self) -> int | None:
        """The time of day, if this reads as one."""
        half_day = self.words & {"am", "pm"}
        clock = _CLOCK.fullmatch(f"{self.text}:00" if half_day and self.text.isdigit() else self.text)
        if not clock:
            return None
        hour = int(clock[1]) % 12 + 12 * ("pm" in half_day) if half_day else int(clock[1])
        return 60 * hour + int(clock[2])

    @property
    def is_phrase(self) -> bool:
        """Whether this is words, a name or a choice, rather than a product of variables."""
        return bool(self.letters and re.search(r'["(]|[^\W\d_]{3}|[A-Z]{2}', self.text))

    @property
    def letters(self) -> str | None:
        """In lower case and without filler words, if there is nothing else."""
        if not _ONLY_LETTERS.fullmatch(self.text):
            return None
        words = re.findall(r"[^\W\d_]+", self.text.casefold())
        return "".join([word for word in words[:-1] if word not in FILLERS] + words[-1:])


def read_scalar(text: str) -> Scalar:
    if '"' in text:
        text = _spell_out_numbers(text)
    value, around = text, ""
    if leading := _LEADING_WORDS.match(value):
        value, around = value[leading.end() :], leading[0]
    if (trailing := _TRAILING_UNIT.search(value)) and re.search(
        r"[\d\\+/^-]", _WORD.sub("", value[: trailing.start()])
    ):
        value, around = value[: trailing.start()], around + trailing[0]
    words = {word.casefold() for word in _WORD.findall(around)}
    # Inside `\sin 30°` the sign belongs to the angle, not to the whole value.
    inner_angle = "°" in around and re.search(r"°|\\(?:sin|cos|tan|cot|sec|csc)", value)
    if words & QUALIFIERS or _NO_UNIT.search(around) or inner_angle:
        return Scalar(text)
    if base := _BASE.fullmatch(re.sub(r' ?"([A-F]+)" ?', r"\1", value)):
        value = base[1]
        words.add(f"base {base[2] or NUMBER_WORDS.get(base[3], base[3])}")
    if residue := _RESIDUE.fullmatch(value):
        value = residue[1]
        words.add(f"mod {residue[2]}")
    sign = next((sign for sign in "%°" if sign in around), "")
    return Scalar(value, sign, frozenset(map(_canonical, words - FILLERS)) - FILLERS)


def _spell_out_numbers(text: str) -> str:
    match [NUMBER_WORDS.get(word) for word in re.split(r'"[ -]"', text.strip('"').lower())]:
        case [int(number)]:
            return str(number)
        case [int(tens), int(ones)] if tens >= 20 and 0 < ones < 10:
            return str(tens + ones)
    if (match := _MULTIPLIER.fullmatch(text)) and (count := read_numeral(match[1])):
        return f"{count.value * Fraction(MULTIPLIERS[match[2].lower()])}{match[3]}"
    return text


def _canonical(word: str) -> str:
    singular = word.removesuffix("s") if len(word) > 2 else word
    return UNITS.get(word) or UNITS.get(singular, singular)
