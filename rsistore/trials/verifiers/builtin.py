"""The built-in verifiers that compare text as it stands. A target that is a list accepts any of its items."""

import unicodedata
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import msgspec

from rsistore.trials.verifiers.functions import Task
from rsistore.trials.verifiers.numbers import are_equal, in_plain_digits, numbers_in

REGEX_SECONDS = 5


def accepted(target: object) -> list[str]:
    items = target if isinstance(target, list) else [target]
    return [item if isinstance(item, str) else msgspec.json.encode(item).decode() for item in items]


class _Matcher(NamedTuple):
    """A verifier that gives 1 if the output matches one of the accepted answers, and else 0."""

    matches: Callable[[str, str], bool]
    answer_fault: Callable[[str], str | None] = lambda answer: None

    def __call__(self, output: str, task: Task) -> float | tuple[float, str]:
        answers = accepted(task.target)
        if any(self.matches(_plain(output), _plain(answer)) for answer in answers):
            return 1
        return 0, f"expected: {' or '.join(answers)}"

    def target_fault(self, target: object) -> str | None:
        """Why no output could be graded against this target."""
        answers = [] if target is None else accepted(target)
        if not answers or not all(answer.strip() for answer in answers):
            return "has no target"
        return next(filter(None, map(self.answer_fault, answers)), None)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()


def _numbers(text: str) -> list[Fraction]:
    return [found.value for found in numbers_in(in_plain_digits(text))]


def _matches(output: str, answer: str) -> bool:
    import regex  # unlike `re`, it can time out

    try:
        return regex.search(answer, output, timeout=REGEX_SECONDS) is not None
    except TimeoutError:
        raise TimeoutError(f"took over {REGEX_SECONDS} s to match the pattern") from None


def regex_error(text: str) -> str | None:
    import regex

    try:
        regex.compile(text)
    except (regex.error, RecursionError) as error:
        return str(error)
    return None


def _pattern_fault(answer: str) -> str | None:
    error = regex_error(answer)
    return error and f"has a target that is not a regular expression ({error})"


def _number_fault(answer: str) -> str | None:
    return None if len(_numbers(answer)) == 1 else "has a target that is not one number"


def _ends_on_number(output: str, answer: str) -> bool:
    found, wanted = _numbers(output), _numbers(answer)[0]
    return bool(found) and are_equal(found[-1], wanted)


exact = _Matcher(lambda output, answer: output == answer)
contains = _Matcher(lambda output, answer: answer.casefold() in output.casefold())
pattern = _Matcher(_matches, _pattern_fault)
number = _Matcher(_ends_on_number, _number_fault)
