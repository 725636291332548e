"""Targets that are words: a name, a label or a list. Case, accents, articles and punctuation do not count."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rsistore.trials.verifiers.answers.kinds import Reading, TargetKind, hedge
from rsistore.trials.verifiers.answers.statements import (
    Statement,
    bold_part,
    is_negated,
    list_items,
    main_clause,
    plain,
    prose_statements,
    sentences,
)
from rsistore.trials.verifiers.numbers import WORD_VALUES

_WORD = re.compile(
    r"""\d{4}-\d\d-\d\d
    | (?:(?<![\w.])-)?\d+(?:[.,]\d+)*(?![^\W_])  # a number
    | (?:[^\W\d_]\.)+[^\W\d_](?![\w'’])\.?  # initials
    | [^\W_]+(?:['’][^\W_]+)*[+\#]* | &""",
    re.X,
)
_ARTICLES = frozenset({"a", "an", "the"})
_LINKS = frozenset(
    """a an the is are was were be been am it it's its that that's this of in on at by to as for from with and
    or but who which called named known likely probably definitely clearly actually indeed simply has have had
    i he she they we say think""".split()  # noqa: SIM905
)
_OTHER_AFTER = re.compile(
    r"[\"'”)]*(?:,? \(?(?:or|and/or|and(?! (?:it|is|was|has|he|she|they|this|that|its)\b))\b|/\w| / "
    r"|,? (?:but|though) (?:it )?(?:could|might|may)|,? \(?(?:maybe|perhaps|possibly)\b"
    r"|, [\w-]+(?: [\w-]+)?(?:,| or| and) [\w-]+(?: [\w-]+)?(?:,|\W*$))",
    re.I,
)
_OTHER_BEFORE = re.compile(
    r"(?:\bor|\w and|\w ?/|^\W*[\w-]+(?: [\w-]+)?, [\w-]+(?: [\w-]+)?,)(?: the| an?| maybe)?[ \"']*$", re.I
)
_REFUSAL = re.compile(
    r"\bI(?: cannot| can['’]t| do not know| don['’]t know|(?: am|['’]m) unable)\b(?:(?! but )[^,;:])*$"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY, _MONTH = r"(\d\d?)(?:st|nd|rd|th)?", rf"((?:{'|'.join(_MONTHS)})[a-z]*)\.?"
_DATE = re.compile(rf"\b(?:{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY}),? (\d{{4}})\b", re.I | re.A)
_LEAD = re.compile(r"^[^:\n]{1,80}:\s+")


class _Word(NamedTuple):
    key: str
    start: int
    end: int


def _words(text: str) -> list[_Word]:
    return [_Word(_key(found[0]), *found.span()) for found in _WORD.finditer(text)]


def _key(word: str) -> str:
    if (
        not word.isascii()
    ):  # Only Latin letters lose their marks. In other scripts, a mark makes another word.
        word = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", word)).replace(
            "’", "'"
        )
    if word[-1].isdigit():
        return re.sub(r",(?=\d{3}\b)", "", word)
    word = word.casefold().replace(".", "")
    return "and" if word == "&" else str(WORD_VALUES.get(word, word))


def keys(text: str) -> tuple[str, ...]:
    """The words that count. Initials are joined, so that `J. R. R.` is `J.R.R.`."""
    text = re.sub(r"(?<=\b[A-Z]\.) (?=[A-Z]\.)", "", re.sub(r"(?<=\d),(?!\d{3}\b| )", ", ", text))
    return tuple(word.key for word in _words(_with_iso_dates(text)))


def _with_iso_dates(text: str) -> str:
    def iso(date: re.Match[str]) -> str:
        month = _MONTHS.index((date[2] or date[3])[:3].lower()) + 1
        return f"{date[5]}-{month:02}-{int(date[1] or date[4]):02}"

    return _DATE.sub(iso, text)


@dataclass
class PhraseTarget(TargetKind):
    accepted: Sequence[str]
    question: str

    @cached_property
    def _asked(self) -> frozenset[str]:
        return frozenset(keys(self.question[-4000:]))

    @cached_property
    def _forms(self) -> list[tuple[str, ...]]:
        """Longest first."""
        forms = {keys(answer) for answer in self.accepted}
        forms |= {form[1:] for form in forms if form[1:] and form[0] in _ARTICLES and not self._is_list(form)}
        return sorted(filter(None, forms), key=lambda form: (-len(form), form))

    def _is_list(self, form: tuple[str, ...]) -> bool:
        """Words of the question in another order, so that each of them counts."""
        is_shuffled = self._asked.issuperset(form) and " ".join(form) not in self.question.lower()
        is_plain = any(keys(answer) == form and answer.islower() for answer in self.accepted)
        return len(form) > 2 and is_plain and (is_shuffled or list(form) == sorted(form))

    def read(self, statement: Statement, *, is_marked: bool) -> Reading | None:
        whole = _with_iso_dates(plain(statement.text))
        if keys(whole) in self._forms:
            return Reading(whole, True)
        if not keys(whole):
            return None
        if (bold := bold_part(statement.text)) and keys(bold) in self._forms and not self._is_part(whole):
            return Reading(bold, True)
        # "Many say X, but it is Y" answers Y, and "It is X, but it's small" answers X.
        clauses = re.split(r",? but (?=(?:the|in fact|actually|really)\b)", main_clause(whole))
        if reading := self._within(clauses[-1]):
            return reading
        return Reading(whole, False) if is_marked else None

    def _is_part(self, text: str) -> bool:
        reading = self._within(text)
        return reading is None or not reading.is_right

    def _within(self, text: str) -> Reading | None:
        words, reading = _words(text), None
        found = [word.key for word in words]
        for form in self._forms:
            for index in (i for i in range(len(words)) if tuple(found[i : i + len(form)]) == form):
                start, end = words[index].start, words[index + len(form) - 1].end
                has_rival = _OTHER_AFTER.match(text, end) or _OTHER_BEFORE.search(text[:start][-80:])
                if has_rival and not all(keys(part) in self._forms for part in re.split(",? or |/", text)):
                    return hedge(text)
                is_denied = is_negated(text, start) or _REFUSAL.search(text[:start][-100:])
                if is_denied or not self._stands_alone(text, words, index, form):
                    reading = Reading(text, False)
                else:
                    return Reading(text[start:end], True)
        return reading

    def _stands_alone(self, text: str, words: list[_Word], index: int, form: tuple[str, ...]) -> bool:
        """Whether its neighbours leave it the same thing: `New York` is not `York`."""
        start, after = words[index].start, index + len(form)
        others = [*words[:index], *words[after:]]
        is_sentence = (len(others) > 2 and not text.islower()) or any(
            word.key in _LINKS - _ARTICLES for word in others
        )
        is_sequence = self._is_list(form) or (len(form) > 1 and all(key[-1].isdigit() for key in form))
        for word in [*words[:index][-1:], *words[after:][:1]]:
            written, is_before = text[word.start : word.end], word.start < start
            gap = text[word.end : start] if is_before else text[words[after - 1].end : word.start]
            if gap in ("-", "_", "."):
                fits = False
            elif is_sequence:
                fits = is_before and (":" in gap or written in ("is", "are"))
            elif gap.strip():  # "Lima, Peru" is one place, and "heating, urgent" is two labels
                fits = not (gap.strip() == "," and len(others) == 1 and written.islower())
            else:
                is_asked = word.key in self._asked and not self._asked.issuperset(form)
                is_first_name = is_before and "who" in self._asked and len(form) == 1 and written.istitle()
                is_no_name = written.islower() or (word == words[0] and text[start].islower())
                fits = word.key in _LINKS or is_asked or is_first_name or (is_sentence and is_no_name)
            if not fits:
                return False
        return True

    def find_in_prose(self, output: str) -> Reading | None:
        if keys(output) in self._forms:
            return Reading(output, True)
        if items := list_items(_LEAD.sub("", output)):
            return self.read(Statement(items), is_marked=True)
        parts = sentences(output)
        for place, text in enumerate(prose_statements(output, opens_with_answer=True)):
            # Further on, a sentence may only mention it, unless it ends on it.
            is_aside = text != parts[0] and place > 0 and not self._ends_on_answer(text)
            if not is_aside and (reading := self.read(Statement(text), is_marked=False)):
                return reading
        return Reading(parts[0], False) if parts else None

    def _ends_on_answer(self, text: str) -> bool:
        found = keys(main_clause(plain(text)))
        return any(found[-len(form) :] == form for form in self._forms)
