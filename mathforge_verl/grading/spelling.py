"""One spelling for the many ways to type an answer.

The result is LaTeX without layout, in which every word of text stands in double quotes: `5\\,\\text{cm}` becomes
`5 "cm"`.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from mathforge_verl.grading.brackets import group_end
from mathforge_verl.grading.vocabulary import COMMANDS, GREEK, SHORT_WORDS

_Rule = tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]


def _rules(*rules: tuple[str, str | Callable[[re.Match[str]], str]]) -> list[_Rule]:
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]


_SIGNS = str.maketrans(
    {
        **dict.fromkeys("−–—‐", "-"),
        **dict.fromkeys("×·⋅∗", r"\cdot "),
        **dict.fromkeys("≤⩽", r"\le "),
        **dict.fromkeys("≥⩾", r"\ge "),
        **dict.fromkeys('€£¥₹¢✓"“”。\u200b', " "),
        **dict.fromkeys("°º", r"^\circ "),
        **{letter: f"\\{name} " for letter, name in GREEK.items()},
        "℃": r"^\circ C",
        "÷": "/",
        "⁄": "/",
        "、": ",",
        "±": r"\pm ",
        "∓": r"\mp ",
        "≠": r"\ne ",
        "≈": r"\approx ",
        "∞": r"\infty ",
        "∪": r"\cup ",
        "∈": r"\in ",
        "∅": r"\emptyset ",
        "√": r"\sqrt ",
        "∛": r"\sqrt[3] ",
        "ℝ": r"\mathbb{R}",
        "ℤ": r"\mathbb{Z}",
    }
)

_UNICODE = _rules(
    (r"[⁰¹²³⁴-⁹⁺⁻]+", r"^{\g<0>}"),
    (r"[₀-₉]+", r"_{\g<0>}"),
    (r"[¼-¾⅐-⅞]", lambda m: r"\frac{" + unicodedata.normalize("NFKC", m[0]).replace("⁄", "}{") + "}"),
    (r"√(\d+(?:\.\d+)?)", r"\\sqrt{\1}"),
)

_SYNONYMS = {
    **dict.fromkeys(["dfrac", "tfrac", "cfrac", "nicefrac"], r"\frac"),
    **dict.fromkeys(["dbinom", "tbinom"], r"\binom"),
    **dict.fromkeys(["leq", "leqslant", "leqq"], r"\le"),
    **dict.fromkeys(["geq", "geqslant", "geqq"], r"\ge"),
    **dict.fromkeys(["times", "ast"], r"\cdot"),
    **dict.fromkeys(["vert", "lvert", "rvert", "mid"], "|"),
    **dict.fromkeys(["ldots", "cdots"], r"\dots"),
    **dict.fromkeys(["quad", "qquad", "displaystyle", "textstyle", "rm", "bf", "euro", "pounds", "textdollar"], " "),
    **dict.fromkeys(["small", "normalsize", "large", "Large", "LARGE", "huge", "Huge", "checkmark"], " "),
    **dict.fromkeys(["left", "right", "middle"], ""),
    **{size + side: "" for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r")},
    **dict.fromkeys(["degree", "textdegree"], r"^\circ"),
    "textcirc": r"\circ",
    "equiv": "=",
    "neq": r"\ne",
    "lt": "<",
    "gt": ">",
    "div": "/",
    "colon": ":",
    "langle": "(",
    "rangle": ")",
    "lbrace": r"\{",
    "rbrace": r"\}",
    "varnothing": r"\emptyset",
    "backslash": r"\setminus",
    "varphi": r"\phi",
    "varepsilon": r"\epsilon",
    "lor": " or ",
    "vee": " or ",
    "lg": r"\log",
}

_LAYOUT = _rules(
    # Data sets often lose `\f`, `\t` and `\b` to string escapes, or double every backslash.
    (
        r"\x0c(?=rac)|\t(?=ext|imes|an|heta)|\x08(?=egin|inom|eta)",
        lambda m: {"\f": "\\f", "\t": "\\t", "\b": "\\b"}[m[0]],
    ),
    (r"(?<!\\)\\\\(?=d?frac|sqrt|pi|left|right|infty|text|big)(?!.*\\end)", r"\\"),
    (r"(?<=\d)(?:\{,\} ?|,\\! ?|\\,)(?=\d{3}(?!\d))", ""),
    (r"(?<=\d)\{,\}(?=\d)", "."),
    (r"\\(?:text)?color\{[a-zA-Z]+\}(\{)?", lambda m: r"\mathbf{" if m[1] else " "),
    # No item of a list begins with a zero, so these commas group digits.
    (r"(?<![\d.])[1-9]\d{0,2}(?:,\d{3})*,0\d\d(?:,\d{3})*(?!\d)", lambda m: m[0].replace(",", "")),
    (r"\\q?quad\s*(?=[a-zA-Z](?:_\{?\w\}?)? ?=)", ","),
    (r"(?<=\d) ?x ?(?=10\^)", r"\\cdot "),
    (r"\\\\(?:\[\d[\d.]*[a-z]{2}\])?", r" \\newline "),
    (r"\\(?:left|right)\.|\\hspace\{[^{}]*\}|\\[ ,;:!()\[\]$]|\\$|[$~`]", " "),
    (r"\\([a-zA-Z]+)", lambda m: _SYNONYMS.get(m[1], m[0])),
    (r"\\(begin|end)\{(?:[pbB]|small)?matrix\}|\\(begin|end)\{array\}(?:\{[lcr| ]*\})?", r"\\\1\2{matrix}"),
    (r"\\(?:begin|end)\{(?:align|aligned|gathered|equation)\*?\}", " "),
    (r"(?i)(?<![a-z\\])([ap])\.m\b\.?", lambda m: rf"\text{{{m[1].lower()}m}}"),
    (r"\^ ?(?:\{ ?\\circ ?\}|\\circ|\{?\\text\{o\}\}?)", "°"),
    (r"\\%", "%"),
    # `0.1666...` and `0.\dot{1}4285\dot{7}` are other ways to draw the bar.
    (r"(?<=\.)(\d{0,9}?)(\d{1,9}?)\2{2,} ?(?:\.\.\.|\\dots)", r"\1\\overline{\2}"),
    (r"\\dot ?\{?(\d)\}?(\d*)\\dot ?(?:\{(\d)\}|(\d))", r"\\overline{\1\2\3\4}"),
    (r"(?<=\d)e(?= [-+])", r"\\cdot e"),
    (r"\s+", " "),
)

_WRAPPER = re.compile(
    r"\\(?:(?P<text>text(?:rm|bf|it|sf|tt|normal|up)?|mbox|math(?:rm|it|sf))|mathbf|boldsymbol|bm|boxed|fbox|underline"
    r"|operatorname) ?(?=\{)"
)
_LETTERS = re.compile(
    r'\\(?:begin|end|mathbb) ?\{\w+\}|\\[a-zA-Z]+|"[^"]*"|(?P<run>[a-zA-Z]+(?:\'[a-z]+)?|[^\x00-\u2fff]+)'
)
_WORD_SHAPE = re.compile(r"(?=[a-z]*[aeiou])(?!abc)[a-z']{4,}|[^\x00-\x7f]+", re.I)
_SHORT_NOUN = re.compile(r"\d(?:st|nd|rd|th)? ([A-Za-z][aeiou][a-z]) *$")

_NOTATION = _rules(
    (r"(?<=\d) ?(?:\"(?:st|nd|rd|th)\"|\^ ?\{? ?\"?(?:st|nd|rd|th)\"? ?\}?)|(?<=\d)(?:st|nd|rd|th)\b", ""),
    (r'(?i)"percent"|"per" "cent"', "%"),
    (r'(?i)"deg(?:rees?)?"', "°"),
    (r'(?i)"infinit[ye]"|"infinitely" "many"|(?<!\\)\binf\b', r"\\infty "),
    (r'(?i)(?:"all" )?"real" "numbers"|"all" "reals"|\\mathbb ?(?:R|\{R\})', r"(-\\infty,\\infty)"),
    (r'(?i)"no" (?:"real" )?"(?:solution|root)s?"|(?:"the" )?"empty" "set"|\\emptyset', r"\\{\\}"),
    (r'(?i)"does" "not" "exist"', '"DNE"'),
    (r'\( ?("or"[^()]*)\)$', r"\1"),
    (r'"Rs" ?\.?', ""),
    (r"<=", r"\\le "),
    (r">=", r"\\ge "),
    (r"\\not ?=", r"\\ne "),
    (r"(?<=[\w)]) ?\*\* ?(?=[\w(-])", "^"),
    (r"\*\*", ""),
    (r"(?<![\^{])\*", r"\\cdot "),
    (r"\{([^{}]+)\\choose([^{}]+)\}", r"\\binom{\1}{\2}"),
    (r"\{([^{}]+)\\over(?![a-z])([^{}]+)\}", r"\\frac{\1}{\2}"),
    (r"(?<!\d)\d{1,3}(?: \d{3})+(?![\d/])", lambda m: m[0].replace(" ", "")),
    # A space matters only between two digits or two letters, and to keep a command from the letter after it.
    (r"(?<![a-zA-Z\d\"]) | (?![a-zA-Z\d\"])|(?<=[a-zA-Z]) (?=\d)|(?<=\d) (?=[a-df-zA-DF-Z])", ""),
    (r"([\^_])(-?\d+(?:\.\d+)?|-?[a-zA-Z]|\\(?:pi|alpha|beta|theta|infty))", r"\1{\2}"),
    (r"(?<![\w)}\]!|])\+(?=\\infty)", ""),
    (r"(?<=[\d}])\.(?=[)\]])|[.,;]+$", ""),
)

_TAKES_ARGUMENTS = re.compile(r"\\(?P<two>frac|binom)|\\sqrt(?:\[[^\]]*\])?|\^(?=\()")
_ONE_TOKEN = re.compile(r"\\[a-zA-Z]+|.")
_PLAIN_INTEGER = re.compile(r"-?[0-9]+")


@lru_cache(maxsize=2**14)
def respell(text: str) -> str:
    if _PLAIN_INTEGER.fullmatch(text):
        return text
    if text.count("}") > text.count("{"):  # Left over where a data set cut the answer out of its box.
        text = re.sub(r"(?<!\\)\}\s*$", "", text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _apply(_UNICODE, text).translate(_SIGNS)).replace("−", "-")
    text = _quote_bare_words(_unwrap(_apply(_LAYOUT, text.replace('"', " "))))
    return _brace_arguments(_apply(_NOTATION, " ".join(text.split()))).strip()


def _apply(rules: list[_Rule], text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text


def _unwrap(text: str) -> str:
    """Removes font commands and boxes, and quotes the words that were set as text."""
    for wrapper in reversed(list(_WRAPPER.finditer(text))):
        end = group_end(text, wrapper.end())
        inside, rest = (text[wrapper.end() + 1 : end - 1], text[end:]) if end else (text[wrapper.end() + 1 :], "")
        # An upright e or i is still the constant.
        if wrapper["text"] and inside.strip() not in ("e", "i"):
            inside = _quote(inside, lambda _: True)
        before = text[: wrapper.start()]
        text = f"{before}{{{inside}}}{rest}" if before.endswith(("_", "^")) else f"{before} {inside} {rest}"
    return text


def _quote_bare_words(text: str) -> str:
    runs = [match["run"] for match in _LETTERS.finditer(text) if match["run"] and match["run"] not in COMMANDS]
    is_prose = any(map(_WORD_SHAPE.fullmatch, runs)) or bool(set(_SHORT_NOUN.findall(text)) - COMMANDS)
    return _quote(text, lambda run: run in SHORT_WORDS or (is_prose and (len(run) > 1 or not run.isascii())))


def _quote(text: str, is_word: Callable[[str], bool]) -> str:
    def respell_run(match: re.Match[str]) -> str:
        run = match["run"]
        seconds = run == "sec" and not text[match.end() :].lstrip().startswith(("(", "x", "\\theta"))
        if run in COMMANDS and not seconds:
            return f"\\{run} "
        return f' "{run}" ' if run and is_word(run) else match[0]

    return _LETTERS.sub(respell_run, text)


def _brace_arguments(text: str) -> str:
    r"""`\frac12` becomes `\frac{1}{2}`, and `\sqrt(2)` becomes `\sqrt{2}`."""
    for command in reversed(list(_TAKES_ARGUMENTS.finditer(text))):
        done, rest = text[: command.end()], text[command.end() :]
        for _ in range(2 if command["two"] else 1):
            rest = rest.lstrip()
            if rest.startswith(("{", "(")) and (end := group_end(rest, 0)):
                done, rest = f"{done}{{{rest[1 : end - 1]}}}", rest[end:]
            elif token := (None if command["two"] else _PLAIN_INTEGER.match(rest)) or _ONE_TOKEN.match(rest):
                done, rest = f"{done}{{{token[0]}}}", rest[token.end() :]
        text = done + rest
    return text
