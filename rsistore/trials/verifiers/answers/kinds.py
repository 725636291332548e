"""The kinds of target, and how each reads a statement. Phrases and formulas have files of their own."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple, TypeVar

from rsistore.trials.verifiers import numbers
from rsistore.trials.verifiers.answers.statements import (
    Statement,
    are_alternatives,
    bold_part,
    is_negated,
    main_clause,
    marked_statements,
    plain,
    prose_statements,
)
from rsistore.trials.verifiers.numbers import Number, Tolerance

T = TypeVar("T")


class Reading(NamedTuple):
    """The answer that an output gives."""

    text: str
    is_right: bool
    is_hedged: bool = False


class TargetKind:
    """A target, which reads outputs for answers of its own kind."""

    opens_with_answer = True

    def read(self, statement: Statement, *, is_marked: bool) -> Reading | None:
        """None if the statement gives no answer of this kind."""
        raise NotImplementedError

    def find(self, output: str) -> Reading | None:
        marked = list(marked_statements(output))
        if reading := first(self.read(statement, is_marked=True) for statement in marked):
            return reading
        # "The answer is unclear" withdraws whatever the prose before it said.
        return Reading(marked[0].text, False) if marked else self.find_in_prose(output)

    def find_in_prose(self, output: str) -> Reading | None:
        statements = prose_statements(output, opens_with_answer=self.opens_with_answer)
        return first(self.read(Statement(text), is_marked=False) for text in statements)


def first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)


def hedge(text: str) -> Reading:
    return Reading(text, False, is_hedged=True)


_BOUND = re.compile(r"(?:\b(?:than|at least|at most|up to)|[<>≤≥]|\\[lg]eq?)[ $]*$", re.I)
# A number that touches one of these is part of a formula, a time or a name.
_JOINED_BEFORE = re.compile(r"(?:[√^_]\(?|[\w^}]\{|sqrt ?\(?|[A-Za-z}]/?|\d[:/])$")
_JOINED_AFTER = re.compile(
    r"[:/]\d|[\^²³!]\S|[²³]|/?\s?(?:\\(?!text|mbox|quad|[ ,;\])])|[π√]|pi\b|sqrt)|[a-fin-rt-z]\b"
)
_OPERATOR = re.compile(r" ?[+*×÷] ?[\d(\\]| [-x/] [\d(\\]")
_WHEN = re.compile(r"\bWhen (?:did|was|were)\b|\b(?:what|which) year\b", re.I)
_SPAN_OF_TIME = re.compile(r"\b(?:after|during|every) $", re.I)
_RESULT = re.compile(r"(?:=|≈|\\approx|\b(?:is|are|be|was|equals?|gives|get|makes?|costs?))[ :$€£]*$", re.I)


@dataclass
class NumberTarget(TargetKind):
    wanted: Number
    tolerance: Tolerance
    question: str

    def __post_init__(self) -> None:
        self._is_year = 1000 <= self.wanted.value <= 2100 and _WHEN.search(self.question[-300:]) is not None
        self.opens_with_answer = self._is_year

    def read(self, statement: Statement, *, is_marked: bool) -> Reading | None:
        text = main_clause(number_text(statement.text))
        found = [number for number in numbers.numbers_in(text) if not is_negated(text, number.start)]
        if not found:
            return None
        chosen = self._chosen(found, text, statement.text, is_marked)
        if chosen is None:
            return None
        for one, other in pairwise(found):
            between = text[one.end : other.start]
            if chosen in (one, other) and are_alternatives(between) and not _same(one, other):
                is_aside = between.strip() == "(" or (
                    between.strip() == "," and re.match(r" \w", text[other.end :])
                )
                if not is_aside:
                    return hedge(text[one.start : other.end])
        before, after = text[max(chosen.start - 20, 0) : chosen.start], text[chosen.end :]
        is_part = _BOUND.search(before) or _JOINED_BEFORE.search(before) or _JOINED_AFTER.match(after)
        if is_part or _OPERATOR.match(after) or re.search(r"[\d)] ?[-+*×÷/] $|\d[+*]$", before):
            return Reading(text, False)
        return Reading(text[chosen.start : chosen.end], self._matches(chosen))

    def _chosen(self, found: list[Number], text: str, written: str, is_marked: bool) -> Number | None:
        is_worked = _OPERATOR.match(text, found[0].end) or "=" in text.partition("(")[0]
        if is_marked and not is_worked and len(text[: found[0].start].split()) <= 2:
            return found[0]
        if self._is_year and (years := [number for number in found if 1000 <= number.value <= 2100]):
            return years[0]
        if bold := list(numbers.numbers_in(number_text(bold_part(written) or ""))):
            return first(number for number in reversed(found) if number.value == bold[-1].value)
        if equated := [number for number in found if re.search(r"[=≈][ $€£]*$", text[: number.start][-9:])]:
            return equated[-1]
        # A sentence repeats the question's numbers around its answer: "It costs $72 for 8 pens."
        given = {number.value for number in numbers.numbers_in(number_text(self.question[-2000:]))}
        outside = [
            number for number in found if text.count("(", 0, number.start) <= text.count(")", 0, number.start)
        ]
        new = [number for number in outside if number.value not in given]
        stated = [number for number in outside if _RESULT.search(text[: number.start][-20:])]
        likely = [number for number in new if number in stated] or new or stated or outside or found
        results = [number for number in likely if not _SPAN_OF_TIME.search(text[: number.start][-10:])]
        return (results or likely)[-1]

    def _matches(self, given: Number) -> bool:
        wanted = self.wanted
        if self.tolerance.allows(given.value, wanted.value):
            return True
        scale = Fraction(100) ** (wanted.is_percent - given.is_percent)
        return self.tolerance.allows(given.value * scale, wanted.value)


def number_text(text: str) -> str:
    """In plain digits, without GSM8K's <<calculations>> or the power of a unit in LaTeX."""
    text = numbers.in_plain_digits(plain(re.sub(r"<<[^<>]*>>|(?<=[a-z]{2}\})\^\{?[23]\}?$", "", text)))
    text = re.sub(r"(?<![\d.])\d{1,3}(?: \d{3})+(?!\d)", lambda found: found[0].replace(" ", ""), text)
    return numbers.with_words_as_digits(text)


def _same(one: Number, other: Number) -> bool:
    return len({number.value / (100 if number.is_percent else 1) for number in (one, other)}) == 1


# Within a family, labels exclude each other. Words in one string mean the same.
_FAMILIES = (
    ("yes true", "no false"),
    ("valid", "invalid"),
    ("plausible", "implausible"),
    ("correct", "incorrect"),
    ("positive", "negative", "neutral", "mixed"),
    ("entailment", "contradiction"),
)
LABELS = {word: (family, label) for family in _FAMILIES for label in family for word in label.split()}
_NOT_A_REPLY = re.compile(
    r"no (?!(?:or|and|because|since|it|as)\b)\w|no-|(?<=\ba )(?:true|false) \w+(?<!statement)\b", re.I
)
# "True and False is False" gives one answer.
_EVALUATES = re.compile(r"\b(?:True|False)[ )]* (?:is|=|evaluates to) $")


@dataclass
class LabelTarget(TargetKind):
    """Yes or no, true or false, and the like."""

    word: str

    def read(self, statement: Statement, *, is_marked: bool) -> Reading | None:
        (family, wanted), text = LABELS[self.word], main_clause(plain(statement.text))
        text = re.sub(r"(?i)^not (?:at all|quite|really)\b", "No", text)
        words = "|".join(word for label in family for word in label.split())
        found = [
            one
            for one in re.finditer(rf"(?<![\w-])(?:{words})\b", text, re.I)
            if not _NOT_A_REPLY.match(text, one.start())
        ]
        if not found or (
            not is_marked and re.search(r"\b(?:whether|if)\b|\?$", text[: found[0].start()] + text[-1])
        ):
            return None
        if _EVALUATES.search(text[: found[-1].start()][-30:]):
            found = found[-1:]
        for one, other in pairwise(found):
            differ = LABELS[one[0].lower()] != LABELS[other[0].lower()]
            if differ and are_alternatives(text[one.end() : other.start()]):
                return hedge(text[one.start() : other.end()])
        affirmed = [one for one in found if not is_negated(text, one.start())]
        if not affirmed:
            is_opposite = len(family) == 2 and LABELS[found[-1][0].lower()][1] != wanted
            return Reading(f"not {found[-1][0]}", is_opposite)
        chosen = affirmed[-1 if "=" in text or " evaluates to " in text else 0]
        return Reading(chosen[0], LABELS[chosen[0].lower()][1] == wanted)


@dataclass
class SymbolTarget(TargetKind):
    """A target with no letter or digit, such as a sequence of brackets."""

    symbols: str

    opens_with_answer = False

    def read(self, statement: Statement, *, is_marked: bool) -> Reading | None:
        text = statement.text if is_marked else re.split(r"\w:?(?=\W*$)", statement.text[-200:])[-1]
        given, wanted = ("".join(part.split()) for part in (text, self.symbols))
        bare = given.removesuffix(".")
        return (
            Reading(text, wanted in (given, bare, bare.strip("`*\"'$").removesuffix(".")))
            if bare.strip("`")
            else None
        )


@dataclass
class JsonTarget(TargetKind):
    value: object

    def find(self, output: str) -> Reading | None:
        if not (found := list(_json_values(output, "{" if isinstance(self.value, Mapping) else "["))):
            return None
        value, start, end = found[-1]
        if len(found) > 1 and found[-2][0] != value and are_alternatives(output[found[-2][2] : start]):
            return hedge(output[found[-2][1] : end])
        return Reading(output[start:end], _same_json(value, self.value))


def _json_values(text: str, opening: str) -> Iterator[tuple[object, int, int]]:
    decoder, start = json.JSONDecoder(), text.find(opening)
    for _ in range(200):
        if start < 0:
            return
        end = start + 1
        with suppress(ValueError, RecursionError):
            value, end = decoder.raw_decode(text, start)
            yield value, start, end
        start = text.find(opening, end)


def _same_json(given: object, wanted: object) -> bool:
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(_same_json(given[key], wanted[key]) for key in wanted)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_same_json, given, wanted))
    return given == wanted and isinstance(given, bool) == isinstance(wanted, bool)
