"""A suite's `template`: sandboxed Jinja that turns a row into the task's input."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rsistore.config.text import folded
from rsistore.errors import BadInput
from rsistore.limits import ROW_BYTES, size_text

_USES_TARGET = "it uses the target, which the harness must not see"


class Withheld:
    """Stands where the target was. Any use of it fails."""

    def _refuse(self, *arguments: object) -> NoReturn:
        raise ValueError(_USES_TARGET)

    __str__ = __repr__ = __format__ = __bool__ = __len__ = __iter__ = __getitem__ = __getattr__ = _refuse
    __eq__ = __lt__ = __gt__ = __hash__ = __int__ = __float__ = __index__ = __add__ = __radd__ = _refuse


class _ListAsText(str):
    """A cell such as "['a', 'b']". A loop over it would silently give its characters."""

    def __iter__(self) -> NoReturn:
        raise ValueError("a list is saved as text; save the tasks as JSON Lines or Parquet")

    def __getitem__(self, key: Any) -> str:
        return super().__getitem__(key) if isinstance(key, slice) else self.__iter__()


class _Absent(StrictUndefined):
    """A row that lacks a column may be tested for it, as in `{% if hint %}`, but cannot show it."""

    __slots__ = ()

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the row's own key, and not the method of a dict."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


class InputTemplate:
    """`columns` are those that it names, folded. `as_text` writes a value that is not text."""

    def __init__(self, source: str, as_text: Callable[[object], str]) -> None:
        def shown(value: object) -> object:
            return "" if value is None else value if isinstance(value, str | Undefined) else as_text(value)

        environment = _Environment(undefined=_Absent, finalize=shown, keep_trailing_newline=True)
        environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "default": repr}
        # The same row must always give the same input.
        del environment.filters["random"], environment.globals["lipsum"]
        known, environment.globals = environment.globals, {}
        try:
            names = meta.find_undeclared_variables(environment.parse(source))
            self._template = environment.from_string(source, globals=known)
        except TemplateSyntaxError as error:
            message = (
                f"the suite's `template` is not valid Jinja, at its line {error.lineno}: {error.message}"
            )
            raise BadInput("config", message, "show a column as {{ question }}") from error
        self._names = {name: folded(name) for name in sorted(names)}
        self.named = frozenset(self._names.values())  # a column may be called as a function is: `range`
        self.columns = [column for name, column in self._names.items() if name not in known]

    def render(self, cells: Mapping[str, Any]) -> str:
        values = {name: _guarded(cells[column]) for name, column in self._names.items() if column in cells}
        parts, size = [], 0
        for part in self._template.generate(values):
            parts.append(part)
            if (size := size + len(part)) > ROW_BYTES:
                raise ValueError(f"its text is larger than the limit of {size_text(ROW_BYTES)}")
        return "".join(parts)


def _guarded(value: object) -> object:
    is_list = isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}")
    return _ListAsText(value) if is_list else value
