"""The words the grader knows."""

_FUNCTIONS = "arcsin arccos arctan arccot sinh cosh tanh sin cos tan cot sec csc log ln exp sqrt"
_GREEK_NAMES = "alpha beta gamma delta epsilon theta lambda mu pi rho sigma tau phi omega"
GREEK = dict(zip("αβγδεθλμπρστφω", _GREEK_NAMES.split(), strict=True))
COMMANDS = frozenset(f"{_FUNCTIONS} {_GREEK_NAMES}".split())
"""Often typed without their backslash."""

_UNIT_SPELLINGS = {
    "mm": "millimeter millimetre",
    "cm": "centimeter centimetre",
    "m": "meter metre",
    "km": "kilometer kilometre",
    "in": "inch inches",
    "ft": "foot feet",
    "yd": "yard",
    "mi": "mile",
    "mg": "milligram",
    "g": "gram",
    "kg": "kilogram",
    "lb": "pound",
    "oz": "ounce",
    "ml": "milliliter millilitre",
    "l": "liter litre",
    "s": "sec second",
    "min": "minute",
    "h": "hr hour",
    "square": "sq",
    "cubic": "cu",
}
UNITS = {spelling: unit for unit, others in _UNIT_SPELLINGS.items() for spelling in (unit, *others.split())}

MULTIPLIERS = {"dozen": 12, "hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_TENS = "thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = dict(zip(f"{_COUNTING} {_TENS}".split(), (*range(21), *range(30, 100, 10)), strict=True))

_FILLERS = (
    "a an the is are of per unit about approximately exactly only just simply indeed therefore answer option choice"
)
FILLERS = frozenset(_FILLERS.split())
"""Say nothing about the value."""

_QUALIFIERS = (
    "not no never cannot except excluding than least most above below over under between beyond greater larger smaller "
    "plus minus negative squared cubed root factorial half halves third thirds quarter fourths fifths tenths "
    "hundredths twice double reciprocal inverse multiple multiples divided power mod modulo if unless maybe "
    "possibly perhaps hundreds thousands millions billions dozens up from but within wrong incorrect "
    "tenth hundredth thousandth sine cosine tangent logarithm"
)
QUALIFIERS = frozenset(_QUALIFIERS.split()) | set(MULTIPLIERS) | set(NUMBER_WORDS)
"""Change the value they stand beside, so they are never dropped as a unit is."""

_SHORT_WORDS = "and or not no yes the is are for all odd per pm mph lbs hrs day men Rs AM PM DNE"
SHORT_WORDS = frozenset(_SHORT_WORDS.split()) | {unit for unit in UNITS if len(unit) > 1} - {"mg"}
"""Too short to be told from a product of variables by their shape."""
