"""Numbers as people and models write them, read exactly."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

_FLOAT_ERROR = Fraction(1, 10**12)
_REPEATING_DIGITS = 6

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
    " seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORD_VALUES = {word: n for n, word in enumerate(_SMALL.split())}
WORD_VALUES |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_WORD, _SCALE = f"(?:{'|'.join(WORD_VALUES)})", f"(?:{'|'.join(_SCALES)})"
_SPELLED = re.compile(
    rf"\b{_WORD}(?: {_SCALE}\b(?: and(?= {_WORD}\b))?|(?<=ty)[- ]{_WORD}\b|(?<=[dn]) {_WORD}\b)*(?![\w-])",
    re.I | re.A,
)

_NOTATION = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\x1b\[[0-9;]*[A-Za-z]", ""),
        (r"[−–‒﹣－]", "-"),
        (r"\{,\}|,\\! ?", ","),
        (r"(?<=\d)(?:\\,|[\u00a0\u2009\u202f'’_])(?=\d{3}(?!\d))", ","),
        (r"\\([$%])", r"\1"),
        (r"\^\s?(?:\{\\circ\}|\\circ)", "°"),
        (r"(?<=\d)(?=\\[dt]?frac|[¼-¾⅐-⅞])", " "),
        (r"\\[dt]?frac ?(?:\{ ?(-?[\d.,]+) ?\}|(\d)) ?(?:\{ ?([\d.,]+) ?\}|(\d))", r"\1\2/\3\4"),
        (r"(?<=\d) ?(?:[×x*·]|\\times|\\cdot) ?10\^[{(]?([-+]?\d{1,3})[})]?", r"e\1"),
    )
]
_VULGAR = re.compile("[¼-¾⅐-⅞]")
_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?"
_NUMBER = re.compile(
    rf"""(?:(?<![\w)%])(?P<minus>-)[$€£¥₹]?)?
    (?:(?P<whole>\d{{1,9}})\ (?=\d{{1,3}}/\d{{1,3}}(?![\d/])))?
    (?P<digits>{_DIGITS}(?:[eE][-+]?\d{{1,3}}(?!\d))?)
    (?:(?<!/\d)(?<!/\d\d)/(?P<under>{_DIGITS})(?![\d/]))?
    (?:\ (?P<scale>{_SCALE})\b)?
    (?P<percent>\ ?(?:%|per\ ?cent\b))?""",
    re.VERBOSE,
)
_LONGEST = 1000


class Number(NamedTuple):
    """A number, and where it stands in its text."""

    value: Fraction
    is_percent: bool
    start: int
    end: int


def in_plain_digits(text: str) -> str:
    """The text with colour codes gone, and with typographic and LaTeX numbers as a keyboard writes them."""
    for pattern, replacement in _NOTATION:
        text = pattern.sub(replacement, text)
    return _VULGAR.sub(lambda found: unicodedata.normalize("NFKC", found[0]).replace("⁄", "/"), text)


def with_words_as_digits(text: str) -> str:
    text = _SPELLED.sub(lambda found: str(_spelled_value(found[0])), text)
    return re.sub(r"(?i)(?<!\d )\b(?:negative|minus) (?=\d)", "-", text)


def _spelled_value(words: str) -> int:
    total = part = 0
    for word in re.findall("[a-z]+", words.lower()):
        if word == "hundred":
            part *= 100
        elif word in _SCALES:
            total, part = total + part * _SCALES[word], 0
        else:
            part += WORD_VALUES.get(word, 0)
    return total + part


def numbers_in(text: str) -> Iterator[Number]:
    """`text` is in plain digits."""
    for found in _NUMBER.finditer(text):
        if len(found[0]) <= _LONGEST and (under := _exact(found["under"] or "1")):
            value = int(found["whole"] or 0) + _exact(found["digits"]) / under
            value *= _SCALES.get(found["scale"], 1) * (-1 if found["minus"] else 1)
            yield Number(value, bool(found["percent"]), *found.span())


def _exact(digits: str) -> Fraction:
    return Fraction(Decimal(digits.replace(",", "")))


def are_equal(given: Fraction, wanted: Fraction) -> bool:
    """Whole numbers must agree in every digit. Others may differ by a float's rounding error."""
    if given.denominator == wanted.denominator == 1:
        return given == wanted
    return abs(given - wanted) <= min(abs(wanted) * _FLOAT_ERROR, Fraction(1, 10**6))


class Tolerance(NamedTuple):
    """How far a number may be from the target: an amount, and a share of the target."""

    amount: Fraction = Fraction(0)
    share: Fraction = Fraction(0)

    def allows(self, given: Fraction, wanted: Fraction) -> bool:
        error = abs(given - wanted)
        if are_equal(given, wanted) or error <= self.amount + self.share * abs(wanted):
            return True
        # A fraction such as 1/3 has no exact decimal, so 0.333333 stands for it.
        repeats = any(10**_LONGEST % value.denominator for value in (given, wanted))
        return repeats and error * 10**_REPEATING_DIGITS <= min(abs(wanted) * 5, 1)
