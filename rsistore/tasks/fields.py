"""From rows of any format to tasks, so that the same rows give the same tasks however they were saved."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from rsistore.config.text import folded, quoted
from rsistore.errors import BadInput
from rsistore.limits import ROW_BYTES, SUITE_TASKS, size_text
from rsistore.records.base import encode
from rsistore.records.plans import Task
from rsistore.records.settings import Split
from rsistore.tasks.columns import RowLayout, as_text, replaced_at, value_at
from rsistore.tasks.fingerprints import fingerprint

ID_BYTES = 200
_DEFAULT_ID_LENGTH = 15

_SPLIT_NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "validation": ("validation", "validate", "valid", "val", "dev", "development"),
    "holdout": ("holdout", "hold_out", "heldout", "held_out", "test", "testing"),
}
_SPLIT_OF = {name: split for split, names in _SPLIT_NAMES.items() for name in names}

_column = lru_cache(maxsize=1024)(folded)


class Row(NamedTuple):
    where: str  # the file and line, for messages
    cells: object


def bad_row(where: str, cause: str, hint: str) -> BadInput:
    return BadInput("tasks", f"{where}: {cause}", hint)


def row_too_large(where: str) -> BadInput:
    message = f"{where}: the row is larger than the limit of {size_text(ROW_BYTES)}"
    return BadInput("too_large", message, "shorten it, or look for a quote that is never closed")


def too_many_tasks(source: str) -> BadInput:
    message = f"{source} has more than the limit of {SUITE_TASKS:,} tasks"
    return BadInput("too_large", message, "use a sample of them; a few hundred are enough for most uses")


def build_tasks(rows: Iterable[Row], layout: RowLayout, source: str) -> list[Task]:
    filled: list[tuple[str, dict[str, Any]]] = []
    found: dict[str, None] = {}
    for number, row in enumerate(rows, 1):
        if number > SUITE_TASKS:
            raise too_many_tasks(source)
        cells = cells_of(row)
        found.update(dict.fromkeys(cells))
        if not all(map(_is_blank, cells.values())):
            filled.append((row.where, cells))
    if not filled:
        raise BadInput("tasks", f"{source} has no tasks", "add a row for each task, with its `input`")
    layout.check(found, source)
    keeps_point = _keeps_decimal_point([_field(*row, layout, "target") for row in filled], layout, source)

    tasks, first_use = [], dict[str, str]()
    for where, cells in filled:
        tasks.append(task := _task(where, cells, layout, keeps_point))
        if task.id in first_use:
            cause = f"the id {quoted(task.id)} is already used at {first_use[task.id]}"
            raise bad_row(where, cause, "give each task an id of its own, or leave the ids out")
        if task.id:
            first_use[task.id] = where
    return _with_default_ids(tasks)


def cells_of(row: Row) -> dict[str, Any]:
    """The row as plain JSON values, under folded names. NaN, which pandas writes for a gap, is None."""
    if not isinstance(row.cells, Mapping):
        raise bad_row(row.where, "the row is not an object", 'write it as {"input": "…", "target": "…"}')
    try:
        data = msgspec.json.encode(row.cells, enc_hook=_plain)
        if len(data) > ROW_BYTES:
            raise row_too_large(row.where)
        values = msgspec.json.decode(data)
    except UnicodeError as error:
        cause = "the text holds half of a character (a lone surrogate)"
        raise bad_row(row.where, cause, "remove it; it is often an emoji that was cut in two") from error
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        cause = f"the row cannot be stored as JSON: {error}"
        raise bad_row(row.where, cause, "use text, numbers, lists and objects") from error
    cells = {_column(name): value for name, value in values.items()}
    if len(cells) < len(values):
        raise repeated_column(row.where, map(_column, values))
    return cells


def repeated_column(where: str, names: Iterable[str]) -> BadInput:
    name = Counter(names).most_common(1)[0][0]
    return bad_row(where, f"two columns are named {quoted(name)}", "rename or remove one of them")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):  # such as a Timestamp of pandas
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _task(where: str, cells: dict[str, Any], layout: RowLayout, keeps_point: bool) -> Task:
    given = {field: _field(where, cells, layout, field) for field in layout.of}
    # A CSV file cannot tell an empty cell from an absent one, so no format does.
    given = {field: value for field, value in given.items() if not _is_blank(value)}
    if layout.template:
        given["input"] = _rendered(where, cells, layout)
    elif "input" not in given:
        cause = f"the row has nothing under {quoted(layout.of['input'])}"
        raise bad_row(where, cause, "fill in the task's input, or remove the row")
    elif (path := layout.of.get("target", "")) not in cells and path.startswith(f"{layout.of['input']}."):
        cause = f"the input {quoted(layout.of['input'])} holds the target, which the harness must not see"
        raise bad_row(where, cause, "name a part of it in `columns.input`, or show parts with a `template`")
    target, alias = _target(where, given.get("target"), layout, keeps_point)
    return Task(
        id=_id(where, as_text(given.get("id", "")).strip()),
        input=as_text(given["input"]),
        target=target,
        split=_split(where, as_text(given["split"])) if "split" in given else None,
        metadata={
            name: cell for name, cell in cells.items() if name not in layout.known and not _is_blank(cell)
        },
        group=as_text(given["group"]).strip() if "group" in given else UNSET,
        target_alias=alias,
    )


def cells_of_task(task: Task, has_floats: bool) -> dict[str, Any]:
    """The cells that are read as its fields again. `has_floats`: a task of its file has a `target_alias`."""
    target = task.target
    with suppress(TypeError, ValueError):
        if has_floats and "." in target and as_text(float(target)) == (task.target_alias or target):
            target = float(target)
    return {
        "id": task.id,
        "input": task.input,
        "target": target,
        "split": task.split,
        "group": task.group or None,
    }


def _field(where: str, cells: dict[str, Any], layout: RowLayout, field: str) -> Any:
    path = layout.of.get(field, "")
    if path in cells or "." not in path or _is_blank(cells.get(path.partition(".")[0])):
        return cells.get(path)
    try:
        return value_at(cells, path)
    except LookupError:
        hint = f"correct `columns.{field}`; a path leads through lists and objects, but not into text"
        raise bad_row(where, f"the row has nothing at {quoted(path)}", hint) from None


def _rendered(where: str, cells: dict[str, Any], layout: RowLayout) -> str:
    from rsistore.tasks.templates import Withheld

    assert layout.template
    if (path := layout.of.get("target", "")).partition(".")[0] in layout.template.named:
        with suppress(LookupError):
            cells = replaced_at(cells, path, Withheld())
    try:
        text = layout.template.render(cells)
    except Exception as error:  # the template is the user's own program
        hint = "correct the template or the row; {% if NAME %} shows a column only where a row has it"
        raise bad_row(where, f"the suite's `template` fails: {str(error)[:200]}", hint) from error
    if not text.strip() or (layout.shown and all(_is_blank(cells.get(name)) for name in layout.shown)):
        raise bad_row(
            where, "the row has nothing for the `template` to show", "fill it in, or remove the row"
        )
    return text


def _keeps_decimal_point(targets: list[Any], layout: RowLayout, source: str) -> bool:
    """Is 3.0 a rating, or the 3 that pandas saved as a float? Beside 4.5 it may be either, so both count."""
    are_whole = {target.is_integer() for target in targets if isinstance(target, float)}
    if are_whole == {True} and not layout.labels:
        layout.notes.append(f"{source} has whole targets such as 42.0, which are read without their .0")
    return False in are_whole and not layout.as_released


def _target(where: str, value: Any, layout: RowLayout, keeps_point: bool) -> tuple[Any, str | UnsetType]:
    if layout.labels and isinstance(value, list):
        return [_target(where, item, layout, keeps_point)[0] for item in value], UNSET
    if isinstance(value, list | dict | None):
        return value, UNSET
    text = as_text(value).strip()
    if layout.labels:
        if text not in (numbered := {str(number): label for number, label in enumerate(layout.labels)}):
            cause = f"the target {quoted(text)} is not a number from 0 to {len(numbered) - 1}"
            raise bad_row(where, cause, "the suite's `labels` name the targets 0, 1, 2 and so on, in order")
        return numbered[text], UNSET
    if keeps_point and isinstance(value, float) and value.is_integer():
        return f"{text}.0", text
    return text, UNSET


def _id(where: str, text: str) -> str:
    if not text.isprintable():
        cause = f"the id {quoted(text)} has a control or invisible character"
        raise bad_row(where, cause, "use visible characters and plain spaces in ids")
    if len(text.encode()) > ID_BYTES:
        raise bad_row(where, f"the id {quoted(text)} is longer than {ID_BYTES} bytes", "shorten it")
    return text


def _split(where: str, text: str) -> Split:
    if (name := folded(text)) not in _SPLIT_OF:
        hint = "write train, validation or holdout, or leave it empty to have the task placed for you"
        raise bad_row(where, f"{quoted(text)} is not a split", hint)
    return _SPLIT_OF[name]


def _with_default_ids(tasks: list[Task]) -> list[Task]:
    """Names tasks after their fingerprints. Copies are numbered by content, so row order plays no part."""
    taken = {task.id for task in tasks}
    copies = Counter[str]()
    unnamed = (index for index, task in enumerate(tasks) if not task.id)
    for index in sorted(unnamed, key=lambda index: encode(tasks[index])):
        name = stem = fingerprint(tasks[index].input)[:_DEFAULT_ID_LENGTH]
        while name in taken:
            copies[stem] += 1
            name = f"{stem}-{copies[stem] + 1}"
        taken.add(name)
        tasks[index] = msgspec.structs.replace(tasks[index], id=name)
    return tasks
