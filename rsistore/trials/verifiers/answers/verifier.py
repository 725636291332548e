"""`answer` itself: the target says what kind of answer to look for."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

from rsistore.config.text import quoted
from rsistore.errors import BadInput
from rsistore.trials.verifiers import builtin
from rsistore.trials.verifiers.answers.choices import ChoiceTarget, options_in
from rsistore.trials.verifiers.answers.formulas import FormulaTarget, NumberOrFormulaTarget, is_formula
from rsistore.trials.verifiers.answers.kinds import (
    LABELS,
    JsonTarget,
    LabelTarget,
    Reading,
    SymbolTarget,
    TargetKind,
    number_text,
)
from rsistore.trials.verifiers.answers.phrases import PhraseTarget, keys
from rsistore.trials.verifiers.answers.statements import Statement, marked_statements, plain, visible
from rsistore.trials.verifiers.functions import Task
from rsistore.trials.verifiers.numbers import Tolerance, numbers_in

_LETTER = re.compile(r"\(([A-Za-z])\)|([A-Z])[).]?")
_LEAD = re.compile(r"[$€£¥₹ ]*(?:[a-z] ?= ?)?")
_QUANTITY = re.compile(r"[$€£]?([-\d.,/]+) ?([^\W\d]{2,}(?: [^\W\d]+)?|[mg])")


class AnswerVerifier:
    def __call__(
        self, output: str, task: Task, pattern: str | None = None, tolerance: float | str = 0
    ) -> tuple[float, str]:
        answers = builtin.accepted(task.target)
        if not pattern and output.strip() in answers:
            return 1, f"found {quoted(output.strip())}"
        answers = [final_answer(answer) for answer in answers]
        kinds, text = list(_kinds(answers, task, _tolerance(tolerance))), visible(output)
        if not pattern:
            readings = [kind.find(text) for kind in kinds]
        elif (matched := _last_match(pattern, text)) is not None:
            readings = [_read_whole(kind, matched) for kind in kinds]
        else:
            return 0, f"nothing matches the pattern; expected: {' or '.join(answers)}"
        found = sorted(filter(None, readings), key=lambda one: (not one.is_right, not one.is_hedged))
        if found and found[0].is_right:
            return 1, f"found {quoted(found[0].text)}"
        what = (
            "no answer"
            if not found
            else f"{'several answers in ' * found[0].is_hedged}{quoted(found[0].text)}"
        )
        return 0, f"found {what}; expected: {' or '.join(answers)}"

    def target_fault(self, target: object) -> str | None:
        return builtin.exact.target_fault(target)

    def check_settings(self, pattern: str | None = None, tolerance: float | str = 0) -> None:
        _tolerance(tolerance)
        if pattern and (cause := builtin.regex_error(pattern)):
            message = f"the verifier's `pattern` is not a regular expression: {cause}"
            raise BadInput("config", message, r"write it in single quotes, as in pattern = 'Result: (\w+)'")


answer = AnswerVerifier()


def final_answer(target: str) -> str:
    """The result of a worked target, or else all of it."""
    marked = next(marked_statements(target), None)
    return marked.text if marked and marked.text else target.strip()


def _kinds(answers: list[str], task: Task, tolerance: Tolerance) -> Iterator[TargetKind]:
    options, letters, phrases = options_in(task.input), set(), []
    if isinstance(task.target, list):
        yield JsonTarget(task.target)
    for written in answers:
        text = plain(written)
        if letter := _LETTER.fullmatch(text) or (options and re.fullmatch("([a-z])()", text)):
            letters.add((letter[1] or letter[2]).upper())
            continue
        letters |= {
            key
            for key, option in options.items()
            if text in (option, f"({key}) {option}", f"{key}) {option}", f"{key}. {option}")
        }
        if kind := _kind(written, task.input, tolerance):
            yield kind
        elif re.fullmatch(r"[-\d./ ]+(?:,[-\d./ ]+)+", text) and "\\boxed" in str(task.target):
            yield FormulaTarget(text, tolerance)  # in a box, "1, 2" is a set of solutions, in any order
        else:
            phrases.append(text)
            if (quantity := _QUANTITY.fullmatch(text)) and quantity[2] not in ("st", "nd", "rd", "th"):
                yield _BareNumber(quantity[1])
    if letters:
        yield ChoiceTarget(frozenset(letters), options)
    if phrases:
        yield PhraseTarget(phrases, task.input)


def _kind(written: str, question: str, tolerance: Tolerance) -> TargetKind | None:
    text = plain(written)
    if not any(map(str.isalnum, written)):
        return SymbolTarget(written)
    if (word := text.lower().rstrip(".")) in LABELS:
        return LabelTarget(word)
    digits = number_text(re.sub(r"(?<=[\d}]) ?\\(?:text|mbox)\{ [a-z ]+\}(?:\^\d)?\$?$", "", written))
    number = next(numbers_in(digits), None)
    if number and _LEAD.fullmatch(digits[: number.start]) and not digits[number.end :].strip("$°. "):
        return NumberOrFormulaTarget(number, tolerance, question)
    if text.startswith("{"):
        with suppress(ValueError, RecursionError):
            return JsonTarget(json.loads(written))
    return FormulaTarget(written, tolerance) if is_formula(text) else None


class _BareNumber(PhraseTarget):
    """The number of a target such as `5 km`. It passes only alone, since another unit would be wrong."""

    def __init__(self, number: str) -> None:
        super().__init__([number], "")

    def read(self, statement: Statement, *, is_marked: bool) -> Reading | None:
        text = plain(statement.text)
        return Reading(text, True) if keys(text) == keys(self.accepted[0]) else None


def _read_whole(kind: TargetKind, text: str) -> Reading | None:
    if isinstance(kind, JsonTarget):
        return kind.find(text)
    return kind.read(Statement(text.strip(), is_delimited=True), is_marked=True)


def _last_match(pattern: str, text: str) -> str | None:
    import regex

    try:
        matches = list(regex.finditer(pattern, text, regex.MULTILINE, timeout=builtin.REGEX_SECONDS))
    except TimeoutError:
        raise TimeoutError(f"took over {builtin.REGEX_SECONDS} s to match the pattern") from None
    return (
        next((group for group in matches[-1].groups() if group is not None), matches[-1][0])
        if matches
        else None
    )


def _tolerance(setting: float | str) -> Tolerance:
    text = str(setting).strip()
    with suppress(ValueError, ZeroDivisionError):
        if len(text) < 30 and (value := Fraction(text.removesuffix("%"))) >= 0:
            return Tolerance(share=value / 100) if text.endswith("%") else Tolerance(amount=value)
    message = f"the verifier's `tolerance` is {quoted(text)}"
    raise BadInput("config", message, 'give an amount, such as 0.01, or a share of the target, such as "1%"')
