"""Lines for a terminal. Every piece is escaped when it is drawn, so no stored text can steer the screen."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0)]
_DIRECTION_MARKS = [0x2028, 0x2029, *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: repr(chr(code))[1:-1] for code in _CONTROLS + _DIRECTION_MARKS if chr(code) != "\t"}
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}


class Styled(NamedTuple):
    """`style` is bold, dim or a colour."""

    text: str
    style: str


Piece = str | Styled
Line = str | Sequence[Piece]


def escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def draw(line: Line, *, colour: bool) -> str:
    return "".join(_draw(piece, colour) for piece in ([line] if isinstance(line, str) else line))


def _draw(piece: Piece, colour: bool) -> str:
    if isinstance(piece, str):
        return escaped(piece)
    text, style = escaped(piece.text), piece.style
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour else text


def bold(text: str) -> Styled:
    return Styled(text, "bold")


def dim(text: str) -> Styled:
    return Styled(text, "dim")


def named(object_id: str | None) -> Styled:
    """An id, as short as people type it."""
    return Styled(object_id[:7] if object_id else "none", "yellow")


def lines_of(text: str, indent: str = "") -> list[Line]:
    lines = text.removesuffix("\n").split("\n") if text else []
    return [indent + line.removesuffix("\r") for line in lines]


def excerpt(text: str, width: int) -> str:
    line = " ".join(text[: 20 * width].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def table(heads: Sequence[str], rows: Iterable[Sequence[Piece]]) -> Iterator[Line]:
    """A head that begins with `>` is set to the right, as is its column."""
    cells = [[dim(head.lstrip(">")) for head in heads], *rows]
    sizes = [[len(draw([cell], colour=False)) for cell in row] for row in cells]
    widths = [max(column) for column in zip(*sizes, strict=True)]
    for row, row_sizes in zip(cells, sizes, strict=True):
        line: list[Piece] = []
        for head, cell, size, width in zip(heads, row, row_sizes, widths, strict=True):
            gap = " " * (width - size)
            line += [gap, cell, "  "] if head.startswith(">") else [cell, gap, "  "]
        while line and isinstance(line[-1], str) and not line[-1].strip():
            line.pop()
        yield line


def fields(*pairs: tuple[str, Line | None]) -> Iterator[Line]:
    """Labels with their values beside them. A pair with no value is left out."""
    given = [(label, value) for label, value in pairs if value]
    width = max((len(label) for label, _ in given), default=0) + 2
    for label, value in given:
        yield [dim(label.ljust(width)), *([value] if isinstance(value, str) else value)]


def heading(title: str) -> list[Line]:
    return ["", [bold(title)]]


def warnings(messages: Iterable[str]) -> list[Line]:
    return [[Styled("warning: ", "yellow"), message] for message in messages]


def next_step(step: str) -> Line:
    return [dim("next: "), step]
