"""Multiple choice. An output names an option by its letter or, if the input lists it, by its text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from rsistore.trials.verifiers.answers.kinds import Reading, TargetKind, hedge
from rsistore.trials.verifiers.answers.phrases import PhraseTarget, keys
from rsistore.trials.verifiers.answers.statements import (
    Statement,
    are_alternatives,
    is_negated,
    main_clause,
    plain,
)

_OPTION = re.compile(r"^[ *-]*\(?([A-Za-z])[).:][ *]+(\S.*)$", re.M)
_LETTER = re.compile(
    r"""[(\[](?P<closed>[A-Za-z])[)\]]
    | \b(?i:option|choice|letter)\ (?P<named>[A-Z]\b|[b-h]\b|a$)
    | (?<![\w'’.+#-])(?P<bare>[A-Z])(?![\w'’+#]|-\w|\.\w)""",
    re.X,
)
# `A` and `I` are also words.
_AS_A_WORD = re.compile(r"[AI] (?!(?:is|or|and|because|since|as|seems|fits|would be)\b)[\w\"']")
_PICKS = re.compile(r"\b(?:is|be|choose|chose|pick|select|with|say|so|therefore|thus|hence)[:,]? $", re.I)
_VERDICT = re.compile(r"\)? (?:is|would be|seems) (?:the )?(?:correct|right|best|answer|true)")
_ALSO = re.compile(r"\)? (?:is also (?:possible|correct|right)|(?:could|might|may) also be)\b")
_REJECTED = re.compile(r"\)? (?:is|are) (?:not|wrong|incorrect|false)")


def options_in(question: str) -> dict[str, str]:
    """The last list of lines such as `A) otter` or `(B) heron`, since examples may come before it."""
    options: dict[str, str] = {}
    for letter, text in _OPTION.findall(question[-20_000:]):
        if letter.upper() == "A" and not (options and text.startswith("Let's")):
            options = {}
        if ord(letter.upper()) == ord("A") + len(options):
            options[letter.upper()] = text.strip()
    return options if len(options) > 1 else {}


@dataclass
class ChoiceTarget(TargetKind):
    letters: frozenset[str]
    options: Mapping[str, str]

    def read(self, statement: Statement, *, is_marked: bool) -> Reading | None:
        text = plain(statement.text).strip("$ ")
        if alone := re.fullmatch(r"[\s\"'(\[{]*([A-Za-z])[\s\"')\]}.:!$]*", text):
            return self._reading(alone[1])
        if named := [letter for letter, option in self.options.items() if keys(option) == keys(text) != ()]:
            return self._reading(min(named, key=lambda letter: letter not in self.letters))
        text = main_clause(re.sub(r"^[a-h](?=[).] )", lambda found: found[0].upper(), text))
        found = [
            one
            for one in _LETTER.finditer(text)
            if not (is_negated(text, one.start()) or _REJECTED.match(text, one.end()))
            and not (one["bare"] and _AS_A_WORD.match(text, one.start()))
            and not (one["bare"] and self.options and one["bare"] not in self.options)
        ]
        firm = [one for one in found if not one["bare"] or self._is_picked(text, one, is_marked)]
        if not firm:
            listed = any(are_alternatives(text[a.end() : b.start()]) for a, b in pairwise(found))
            return hedge(text) if listed else self._by_text(text)
        picked = [
            one for one in firm if _VERDICT.match(text, one.end()) or _PICKS.search(text[: one.start()])
        ]
        chosen = firm[0] if is_marked or not picked else picked[-1]
        own_text = keys(self.options.get(_letter(chosen), ""))
        is_quoted = own_text and keys(text[chosen.end() :]) == own_text  # as in "D) both A and B"
        rivals = [pair for pair in pairwise(found) if chosen in pair and len(set(map(_letter, pair))) > 1]
        if not is_quoted and any(
            are_alternatives(text[a.end() : b.start()]) or _ALSO.match(text, b.end()) for a, b in rivals
        ):
            return hedge(text)
        return self._reading(_letter(chosen))

    def _is_picked(self, text: str, letter: re.Match[str], is_marked: bool) -> bool:
        before, after = text[: letter.start()], text[letter.end() :]
        opens = not before.strip("\"'([{-#> ") and (is_marked or re.match(r"[).:,]| ?$| [-–(]", after))
        return bool(opens or _PICKS.search(before) or _VERDICT.match(after) or re.match(r"\) ", after))

    def _by_text(self, text: str) -> Reading | None:
        readings = {
            letter: PhraseTarget([option], "").read(Statement(text), is_marked=False)
            for letter, option in self.options.items()
        }
        named = [letter for letter, reading in readings.items() if reading and reading.is_right]
        if len(named) > 1 or any(reading and reading.is_hedged for reading in readings.values()):
            return hedge(text)
        return self._reading(named[0]) if named else None

    def _reading(self, letter: str) -> Reading:
        return Reading(letter.upper(), letter.upper() in self.letters)

    def find_in_prose(self, output: str) -> Reading | None:
        # Going through the options, line by line, picks none of them.
        if len({letter for letter, _ in _OPTION.findall(output)}) > 1:
            return super().find_in_prose(_OPTION.sub("", output)) or hedge(output)
        return super().find_in_prose(output)


def _letter(found: re.Match[str]) -> str:
    return (found["closed"] or found["named"] or found["bare"]).upper()
