"""Which column holds each field of a task."""

import json
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

from rsistore.config.keys import Columns
from rsistore.config.text import folded, nearest, quoted
from rsistore.errors import BadInput
from rsistore.records.base import encode

# Only for suggestions. A guess could show the agent the wrong column, so the user confirms it.
_USUAL_NAMES = {
    "input": ("question", "prompt", "problem", "instruction", "query", "text", "messages", "sentence"),
    "target": (
        "answer",
        "label",
        "expected",
        "expected_answer",
        "expected_output",
        "output",
        "solution",
        "category",
    ),
}
LIKELY_COLUMNS = frozenset(name for names in _USUAL_NAMES.values() for name in names)
_NO_HEADER = (
    'if the file has no header row, name its columns: reader = { use = "csv", header = ["input", …] }'
)


class RowLayout:
    """How a suite's rows become tasks. `of` gives each field's column or dotted path, folded.

    `as_released` reads a file as the first release did, for the campaigns that it began.
    """

    def __init__(
        self,
        columns: Columns,
        template: str | None = None,
        labels: Sequence[str] = (),
        *,
        as_released: bool = False,
    ) -> None:
        fields = columns.__struct_fields__
        self._given = {field: folded(name) for field in fields if (name := getattr(columns, field))}
        # A column that happens to be called `group` often holds a few broad categories, so it must be named.
        usual = (field for field in fields if field != "group" and field not in self._given.values())
        self.of = {field: field for field in usual} | self._given
        self.of.setdefault("input", "input")
        self.labels, self.as_released, self.template = labels, as_released, None
        self.notes: list[str] = []  # on what was read in one of two possible ways
        if template:
            from rsistore.tasks.templates import InputTemplate

            self.template = InputTemplate(template, as_text)
            del self.of["input"]
        self.shown = self.template.columns if self.template else [self.of["input"]]
        self.known = frozenset(self.of.values())
        if self.template and (target := self.of.get("target")) in self.template.named:
            message = f"the suite's `template` uses the target, {quoted(target or '')}"
            raise BadInput("config", message, "take it out: the harness must not see the answer")

    def is_among(self, name: str, found: Collection[str]) -> bool:
        return name in found or name.partition(".")[0] in found

    def check(self, found: Collection[str], source: str, *, may_lack_header: bool = False) -> None:
        """Refuses a file that lacks a column that the input needs, or one that `columns` names."""
        needed = [("template" if self.template else "input", name) for name in self.shown]
        for field, name in [*needed, *self._given.items()]:
            if not self.is_among(name, found):
                listed = ", ".join(quoted(name) for name in list(found)[:20])
                message = f"{source} has no column {quoted(name)}; its columns are {listed}"
                hint = f"say which column is the {field}, under the suite: {self._line(field, found)}"
                if field == "template":
                    hint = "correct the suite's `template`, where a space in a column's name is written _"
                if may_lack_header and LIKELY_COLUMNS.union(self.known, self.shown).isdisjoint(found):
                    hint = f"{_NO_HEADER}; if it has one, {hint}"
                raise BadInput("missing_column", message, hint)

    def _line(self, missing: str, found: Collection[str]) -> str:
        guesses = self._given | {missing: self._guess(missing, found) or "NAME"}
        if not self.is_among(self.of.get("target", ""), found) and (target := self._guess("target", found)):
            guesses["target"] = target
        pairs = (f"{field} = {json.dumps(name, ensure_ascii=False)}" for field, name in guesses.items())
        return f"columns = {{ {', '.join(pairs)} }}"

    def _guess(self, field: str, found: Collection[str]) -> str | None:
        usual = (name for name in (field, *_USUAL_NAMES.get(field, ())) if name in found)
        return nearest(self.of.get(field, field), filter(str.isprintable, found)) or next(usual, None)


def value_at(value: Any, path: str) -> Any:
    """A number in the path picks an item of a list, and a name goes into each item. Raises LookupError."""
    if not path or value is None:
        return value
    key, rest = _first_step(value, path)
    return [value_at(item, path) for item in value] if key is None else value_at(value[key], rest)


def replaced_at(value: Any, path: str, new: object) -> Any:
    """A copy of `value` that has `new` wherever `value_at` would look."""
    if not path or value is None:
        return new
    key, rest = _first_step(value, path)
    if key is None:
        return [replaced_at(item, path, new) for item in value]
    copy = value.copy()
    copy[key] = replaced_at(value[key], rest, new)
    return copy


def _first_step(value: Any, path: str) -> tuple[str | int | None, str]:
    step, _, rest = path.partition(".")
    if isinstance(value, list):
        return (int(step), rest) if step.isdecimal() else (None, path)
    if isinstance(value, Mapping):
        if path in value:  # a name may itself hold a dot
            return path, ""
        for key in [step] if step in value else value:
            if key == step or folded(key) == step:
                return key, rest
    raise LookupError(path)


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    try:
        return encode(value).decode()
    except TypeError:
        repr(value)  # a withheld target says so itself
        raise
