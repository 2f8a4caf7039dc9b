"""LaTeX to sympy, through latex2sympy2-extended. Only worker processes import this."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy
from antlr4 import PredictionMode, Token
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy

from mathforge_verl.grading.brackets import group_end
from mathforge_verl.grading.numerals import MIXED_NUMBER, read_numeral

# Larger powers and factorials stay unevaluated, so that they equal only themselves.
LARGEST_BITS = 200_000
LARGEST_FACTORIAL = 10_000
LARGEST_RADICAND_BITS = 1000
_NUDGE = sympy.Rational(1, 10**25)

_SUBSCRIPT = r"_\{(?:[^{}]|\{[^{}]*\})*\}"
_GREEK = r"alpha|beta|[gG]amma|[dD]elta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|rho|sigma|tau|phi|psi|[oO]mega"
_TOKEN = re.compile(
    rf"""(?P<scientific>(?<![\d.])(?!\d+e[-+]\d\b)\d+(?:\.\d+)?[eE][-+]?\d+(?=$|[)}}]))
    | (?P<angle>(?:\d+(?:\.\d+)?|\([^()]*\))°)
    | (?P<keep>\\(?:begin|end)\{{[a-z]+\}}|\\(?:sum|prod|lim){_SUBSCRIPT}|[fgh](?=\())
    | (?P<name>(?:\\(?:dot|ddot|bar|hat|vec|tilde|overline)\{{[^{{}}]+\}}|\\(?:{_GREEK}|pi|ell|hbar)(?![a-zA-Z])
        |[a-zA-Z](?:\d+(?![.\d])|\(0\))?)'*(?:{_SUBSCRIPT})?)
    | \\[a-zA-Z]+""",
    re.X,
)
_FUNCTION = re.compile(
    r"\\(?:(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|ln|log|exp)(?![a-zA-Z])(?:[_^]\{(?:[^{}]|\{[^{}]*\})*\})* ?"
)
_FACTOR = re.compile(rf"\|[^|]+\||[\w.°!^ ]|\{{|\\(?:frac|sqrt(?:\[\d\])?|pi(?:/\d+)?|{_GREEK})(?![a-zA-Z])", re.A)
_CONSTANTS = {"e": sympy.E, "i": sympy.I, r"\pi": sympy.pi}


class _Parser(_Latex2Sympy):
    """The library's parser, for one expression at a time and without its guesses."""

    def parse(self, latex_str: str) -> Any:
        # ANTLR's usual two stages: the fast mode reads nearly everything, and the full mode the rest.
        try:
            tree = self._tree(latex_str, PredictionMode.SLL)
        except Exception:
            tree = self._tree(latex_str, PredictionMode.LL)
        return self.convert_expr(tree)

    def _tree(self, latex_str: str, mode: PredictionMode) -> Any:
        parser = self.create_parser(latex_str)
        parser._interp.predictionMode = mode
        # The start rule tries sets and relations first, at many times the cost.
        tree = parser.expr()
        if parser.getCurrentToken().type != Token.EOF:
            raise ValueError(f"Not one expression: {latex_str}")
        return tree

    def parse_number(self, text: str) -> sympy.Rational:
        # The library hands the text to sympify, and gets a float.
        return sympy.Rational(Fraction(text.replace(",", "")))

    def convert_postfix_list(self, arr: list[Any], i: int = 0) -> sympy.Expr:
        # The library takes `2(3)` for a mixed number and adds.
        return sympy.Mul(*map(self.convert_postfix, arr), evaluate=False)

    def convert_binom(self, binom: Any) -> sympy.Expr:
        return sympy.binomial(self.convert_expr(binom.upper), self.convert_expr(binom.lower), evaluate=False)

    def create_symbol(self, text: str, enforce_case: bool = False) -> sympy.Expr:
        name = bytes.fromhex(text[1:]).decode() if text.startswith("v") else text
        return _CONSTANTS.get(name) or sympy.Symbol(name)


@lru_cache(maxsize=2**12)
def read_expression(text: str) -> sympy.Expr | None:
    """None if the text is not one mathematical expression."""
    if numeral := read_numeral(text):
        return sympy.Rational(numeral.value)
    text = re.sub(r'"([a-zA-Z])"', r" \1", text)
    # The parser would drop a base, multiply the digits on either side of a space, and miss an integral's `dx`.
    if '"' in text or re.search(r"\d_|\d \d+(?![\d/])|\\dots|\.\.|\\int", text):
        return None
    try:
        parsed = _Parser(config=ConversionConfig(lowercase_symbols=False)).parse(_for_parser(_bracket_calls(text)))
    except MemoryError:
        raise
    except Exception:  # The library raises nothing more specific.
        return None
    return _evaluate(parsed) if isinstance(parsed, sympy.Expr) and not parsed.is_Matrix else None


def _for_parser(text: str) -> str:
    def mixed_number(match: re.Match[str]) -> str:
        numeral = read_numeral(match[0])
        return f"({numeral.value})" if numeral else match[0]

    bound = set(re.findall(r"\\(?:sum|prod|lim)_\{([a-z])", text))

    def token(match: re.Match[str]) -> str:
        if match["scientific"]:
            return "(" + re.sub("[eE]", r"\\cdot10^{", match[0]) + "})"
        if match["angle"]:
            return rf"(\frac{{{_for_parser(match[0][:-1])}\pi}}{{180}})"
        # Left to itself the parser reads `n(n+1)` as a call, `dx` as a differential, and `I`, `E` and γ as constants.
        if match["name"] and match[0] not in bound:
            return rf"\variable{{v{match[0].encode().hex()}}}"
        return match[0]

    return _TOKEN.sub(token, MIXED_NUMBER.sub(mixed_number, text))


def _bracket_calls(text: str) -> str:
    r"""The parser would read `\cot t \cdot \ln t` as the cotangent of the whole product."""
    for function in reversed(list(_FUNCTION.finditer(text))):
        end = start = function.end()
        if text.startswith(("(", "{", "["), start):
            end = group_end(text, start) or start
            # `\ln(x+1)^2` is left to the parser.
            if text.startswith("^", end):
                continue
        else:
            while factor := _FACTOR.match(text, end):
                end = (group_end(text, factor.end() - 1) if factor[0].endswith("{") else None) or factor.end()
        if end > start:
            text = f"{text[: function.start()]}({function[0]}({text[start:end]})){text[end:]}"
    return text


def _evaluate(node: sympy.Expr) -> sympy.Expr:
    if not node.args:
        return node
    if isinstance(node, sympy.Sum | sympy.Product | sympy.Limit | sympy.UnevaluatedExpr):
        return node.doit()
    arguments = [_evaluate(argument) for argument in node.args]
    if _too_large(node, arguments):
        return sympy.Function(f"huge_{node.func.__name__}")(*arguments)
    # An odd root of a negative number is real in school mathematics.
    if node.is_Pow and arguments[0].is_negative and arguments[1].is_Rational and arguments[1].q % 2:
        return (-1) ** (arguments[1].p % 2) * (-arguments[0]) ** arguments[1]
    # sympy cannot tell on which side of a whole number log 8 / log 2 lies.
    if isinstance(node, sympy.floor | sympy.ceiling) and arguments[0].has(sympy.log):
        return node.func(arguments[0] + (_NUDGE if isinstance(node, sympy.floor) else -_NUDGE))
    return node.func(*arguments)


def _too_large(node: sympy.Expr, arguments: list[sympy.Expr]) -> bool:
    if node.is_Pow and arguments[1].is_Rational and arguments[0] not in (0, 1, -1, sympy.I):
        parts = arguments[0].atoms(sympy.Rational)
        bits = max((max(abs(part.p), part.q).bit_length() for part in parts), default=1)
        # sympy tries to factor what it takes a root of.
        if bits > LARGEST_RADICAND_BITS and arguments[0].is_Integer and not arguments[1].is_Integer:
            return not sympy.integer_nthroot(abs(arguments[0].p), arguments[1].q)[1] or abs(arguments[1]) > 1
        return bits * abs(arguments[1].p) > LARGEST_BITS * arguments[1].q
    if isinstance(node, sympy.factorial | sympy.binomial):
        return all(argument.is_Rational and abs(argument) > LARGEST_FACTORIAL for argument in arguments)
    return False
