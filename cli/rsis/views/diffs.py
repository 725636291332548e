"""Diffs, coloured as Git colours them."""

from collections.abc import Iterable, Iterator, Sequence

from rsis.text import Line, Piece, Styled, bold, table
from rsistore.queries.wording import count
from rsistore.store.diffs import FileDiff

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def patch_lines(diffs: Iterable[FileDiff]) -> Iterator[Line]:
    for diff in diffs:
        in_hunk = False
        for line in diff.patch.removesuffix("\n").split("\n"):
            in_hunk = in_hunk or line.startswith("@@")
            if not in_hunk:
                yield [bold(line)]
            else:
                yield [Styled(line, _COLOURS[line[0]])] if line[:1] in _COLOURS else line


def stat_lines(diffs: Sequence[FileDiff]) -> Iterator[Line]:
    if diffs:
        rows: Iterable[list[Piece]] = (
            [diff.path, Styled(f"+{diff.added}", "green"), Styled(f"-{diff.removed}", "red")]
            for diff in diffs
        )
        yield from table([count(len(diffs), "file"), ">added", ">removed"], rows)
