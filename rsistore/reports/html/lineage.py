"""Commits laid out as a tree, one to a row, with children above their parent."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple


class LineageRow(NamedTuple):
    """A commit's row. Every lane to the left of its own passes by."""

    commit: str
    lane: int
    above: bool  # a child goes on in this lane
    below: bool  # its parent is further down this lane, or is not shown
    forks: bool  # its parent is in the lane to the left
    cut: bool  # it has a parent, which is not shown


def places(parents: Mapping[str, str | None], trunk: str | None) -> Iterator[LineageRow]:
    """`parents` has each commit's first parent, newest first. The line to `trunk` keeps to the first lane."""
    children: dict[str | None, list[str]] = defaultdict(list)
    for commit, parent in parents.items():
        children[parent if parent in parents else None].append(commit)
    on_trunk = set()
    while trunk is not None and trunk in parents:
        on_trunk.add(trunk)
        trunk = parents[trunk]
    # Walked from the roots up, without recursion: a line may be thousands of commits long.
    rows, waiting = [], [(root, 0, False) for root in children[None]]
    while waiting:
        commit, lane, forks = waiting.pop()
        heirs = sorted(children[commit], key=lambda child: child not in on_trunk)
        waiting += [(heir, lane + (order > 0), order > 0) for order, heir in enumerate(heirs)]
        parent = parents[commit]
        cut = parent is not None and parent not in parents
        rows.append(LineageRow(commit, lane, bool(heirs), parent is not None and not forks, forks, cut))
    return reversed(rows)
