"""Which column holds each field of a task."""

import json
from collections.abc import Collection

from rsistore.config.keys import Columns
from rsistore.config.text import folded, nearest, quoted
from rsistore.errors import BadInput

# Only for suggestions. A guess could show the agent the wrong column, so the user confirms it.
_USUAL_NAMES = {
    "input": ("question", "prompt", "problem", "instruction", "query", "text", "messages", "sentence"),
    "target": ("answer", "label", "expected", "expected_output", "output", "solution", "category"),
}
LIKELY_COLUMNS = frozenset(name for names in _USUAL_NAMES.values() for name in names)


class ColumnNames:
    """`of` gives each field's column, folded."""

    def __init__(self, columns: Columns) -> None:
        fields = columns.__struct_fields__
        self._given = {field: folded(name) for field in fields if (name := getattr(columns, field))}
        self.of = {field: field for field in fields if field not in self._given.values()} | self._given
        self.of.setdefault("input", "input")
        self.known = frozenset(self.of.values())

    def check(self, found: Collection[str], source: str) -> None:
        """Refuses a file that lacks the input's column, or one that `columns` names."""
        for field in ("input", *self._given):
            if self.of[field] not in found:
                listed = ", ".join(quoted(name) for name in list(found)[:20])
                message = f"{source} has no column {quoted(self.of[field])}; its columns are {listed}"
                hint = f"say which column is the {field}, under the suite: {self._line(field, found)}"
                raise BadInput("missing_column", message, hint)

    def _line(self, missing: str, found: Collection[str]) -> str:
        guesses = self._given | {missing: self._guess(missing, found) or "NAME"}
        if self.of.get("target") not in found and (target := self._guess("target", found)):
            guesses["target"] = target
        pairs = (f"{field} = {json.dumps(name, ensure_ascii=False)}" for field, name in guesses.items())
        return f"columns = {{ {', '.join(pairs)} }}"

    def _guess(self, field: str, found: Collection[str]) -> str | None:
        usual = (name for name in (field, *_USUAL_NAMES.get(field, ())) if name in found)
        return nearest(self.of.get(field, field), filter(str.isprintable, found)) or next(usual, None)
