"""The four built-in verifiers. A target that is a list accepts any of its items."""

import math
import re
import unicodedata
from collections.abc import Callable

import msgspec

from rsistore.records.settings import BuiltinVerifier

REGEX_SECONDS = 5

_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?")


def accepted(target: object) -> list[str]:
    items = target if isinstance(target, list) else [target]
    return [item if isinstance(item, str) else msgspec.json.encode(item).decode() for item in items]


def passes(verifier: BuiltinVerifier, output: str, target: object) -> bool:
    """Raises TimeoutError if a pattern backtracks for too long."""
    return any(_CHECKS[verifier](_plain(output), _plain(answer)) for answer in accepted(target))


def target_fault(verifier: BuiltinVerifier, target: object) -> str | None:
    """Why no output could be graded against this target."""
    answers = [] if target is None else accepted(target)
    if not answers or not all(answer.strip() for answer in answers):
        return "has no target"
    for answer in answers:
        if verifier == "number" and len(_numbers(answer)) != 1:
            return "has a target that is not one number"
        if verifier == "regex":
            import regex

            try:
                regex.compile(answer)
            except (regex.error, RecursionError) as error:
                return f"has a target that is not a regular expression ({error})"
    return None


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()


def _numbers(text: str) -> list[float]:
    return [float(found.replace(",", "")) for found in _NUMBER.findall(text.replace("−", "-"))]


def _matches(output: str, pattern: str) -> bool:
    import regex  # unlike `re`, it can time out

    return regex.search(pattern, output, timeout=REGEX_SECONDS) is not None


def _ends_on_number(output: str, answer: str) -> bool:
    found, wanted = _numbers(output), _numbers(answer)[0]
    return bool(found) and math.isclose(found[-1], wanted, rel_tol=1e-12, abs_tol=1e-9)


_CHECKS: dict[BuiltinVerifier, Callable[[str, str], bool]] = {
    "exact": lambda output, answer: output == answer,
    "contains": lambda output, answer: answer.casefold() in output.casefold(),
    "regex": _matches,
    "number": _ends_on_number,
}
