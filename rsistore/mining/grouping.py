"""Which mined commits are related, and which split each is in if they are split by date."""

import re
from collections.abc import Sequence

from rsistore.mining.commits import MinedCommit, lines_of
from rsistore.records.settings import Split

LARGEST_GROUP = 4  # or one busy file would tie a whole history together
_SHORTEST_LINE = 16


def groups_of(commits: Sequence[MinedCommit]) -> list[str]:
    """For commits from oldest to newest. Each joins the latest that it is related to, if there is room."""
    groups: list[str] = []
    added = [
        {line for line in lines_of(commit.patch, "+") if len(line) >= _SHORTEST_LINE} for commit in commits
    ]
    for number, commit in enumerate(commits):
        removed = set(lines_of(commit.patch, "-"))
        related = (
            groups[earlier]
            for earlier in reversed(range(number))
            if _are_related(commits[earlier], commit, rewrites=not removed.isdisjoint(added[earlier]))
        )
        groups.append(next((g for g in related if groups.count(g) < LARGEST_GROUP), commit.id[:12]))
    return groups


def _are_related(earlier: MinedCommit, later: MinedCommit, *, rewrites: bool) -> bool:
    if set(re.findall(r"#\d+\b", earlier.message)) & set(re.findall(r"#\d+\b", later.message)):
        return True
    shares_source = not set(earlier.source).isdisjoint(later.source)
    return shares_source and (rewrites or not set(earlier.tests).isdisjoint(later.tests))


def splits_by_date(count: int) -> list[Split]:
    """From oldest to newest, in the default shares."""
    outer = round(count * 0.3)
    splits: list[Split] = ["train", "validation", "holdout"]
    sizes = (outer, count - 2 * outer, outer)
    return [split for split, size in zip(splits, sizes, strict=True) for _ in range(size)]
