"""Which split each task is in. No I/O, and no seed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType
from typing import NamedTuple

from rsistore.config.keys import SplitConfig
from rsistore.config.text import quoted
from rsistore.errors import BadInput
from rsistore.records.base import digest
from rsistore.records.settings import SPLITS, Split

_Shares = dict[Split, Fraction]

_EVEN: _Shares = {"train": Fraction(1, 2), "validation": Fraction(1, 2)}
_POINTS = 2**64


class Unplaced(NamedTuple):
    id: str
    fingerprint: str
    split: Split | None
    group: str | None = None


def groups_of(suites: Mapping[str, Sequence[Unplaced]]) -> dict[str, str]:
    """The group of each fingerprint that has one. Groups that hold copies of one task are joined.

    A group is named by two digests: of its own name, which places it, and of its suite.
    """
    joined: dict[str, str] = {}

    def root(group: str) -> str:
        while (parent := joined.setdefault(group, group)) != group:
            joined[group] = group = joined[parent]
        return group

    groups: dict[str, str] = {}
    for suite, tasks in suites.items():
        for task in (task for task in tasks if task.group):
            own = f"{digest('group', task.group)[:24]}:{digest(suite)[:8]}"
            first, second = sorted((root(own), root(groups.setdefault(task.fingerprint, own))))
            joined[second] = first
    return {fingerprint: root(group) for fingerprint, group in groups.items()}


def place(
    suites: Mapping[str, tuple[Sequence[Unplaced], SplitConfig]],
    *,
    seen: Collection[str] = (),
    earlier: Mapping[str, Split] = MappingProxyType({}),
) -> dict[str, list[Split | None]]:
    """Each task's split, in order. None leaves it out: its suite has only id lists, and none names it.

    The first of these decides: the row's own split, an id list, the split of the fingerprint in `earlier`,
    the fingerprint and the suite's shares. A group, and copies of a task, land together; where their suites
    have different shares, the first suite by name decides. A fingerprint in `seen` is never placed in
    holdout, and nor is the rest of its group.

    Reordering rows moves no task. Adding rows moves one only by bringing a copy of it, or in a suite so
    small that tasks had to be moved to fill a split (see `_Floors`).
    """
    # From here on, a group stands in for the fingerprints of its tasks.
    groups = groups_of({suite: tasks for suite, (tasks, _) in suites.items()})
    seen = frozenset(groups.get(fingerprint, fingerprint) for fingerprint in seen)
    if groups:
        suites = {
            suite: (
                [task._replace(fingerprint=groups.get(task.fingerprint, task.fingerprint)) for task in tasks],
                split,
            )
            for suite, (tasks, split) in suites.items()
        }
        # A group that lay in several splits stays in the most open of them.
        earlier = {
            groups.get(task, task): split
            for split in reversed(SPLITS)
            for task in earlier
            if earlier[task] == split
        }
    shares = {suite: _shares(settings) for suite, (_, settings) in suites.items()}
    asked = {suite: _asked(suite, *suites[suite]) for suite in suites}
    taken = {
        suite: [(task, split) for task, split in asked[suite] if split or shares[suite]]
        for suite in sorted(suites)
    }
    fixed = {
        fingerprint: split
        for fingerprint, split in earlier.items()
        if not (split == "holdout" and fingerprint in seen)
    } | _forced(taken, seen)

    placed = dict(fixed)
    for suite in sorted(taken, key=lambda suite: not shares[suite]):
        for task, _ in taken[suite]:
            if task.fingerprint not in placed:
                placed[task.fingerprint] = _drawn(task.fingerprint, shares[suite], task.fingerprint in seen)
    members = {suite: {task.fingerprint for task, _ in tasks} for suite, tasks in taken.items()}
    _Floors(placed, members, shares, fixed, seen).top_up()
    return {
        suite: [placed[task.fingerprint] if split or shares[suite] else None for task, split in asked[suite]]
        for suite in suites
    }


def _shares(settings: SplitConfig) -> _Shares:
    """The shares above 0, scaled to add up to 1."""
    given = {split: getattr(settings, split) for split in SPLITS}
    return _scaled({split: Fraction(x) for split, x in given.items() if isinstance(x, Decimal) and x})


def _scaled(shares: _Shares) -> _Shares:
    return {split: share / sum(shares.values()) for split, share in shares.items()}


def _asked(
    suite: str, tasks: Sequence[Unplaced], settings: SplitConfig
) -> list[tuple[Unplaced, Split | None]]:
    """Each task with the split that its row or an id list names."""
    ids = {task.id for task in tasks}
    listed: dict[str, Split] = {}
    for split in SPLITS:
        names = getattr(settings, split)
        for name in map(str.strip, names if isinstance(names, tuple) else ()):
            if name not in ids:
                message = f"`suites.{suite}.split.{split}` names {quoted(name)}, but no task has that id"
                raise BadInput("unknown_task", message, "correct the id, or take it off the list")
            if listed.setdefault(name, split) != split:
                message = f"`suites.{suite}.split` lists {quoted(name)} in both {listed[name]} and {split}"
                raise BadInput("split_conflict", message, "take it off one of the lists")
    return [(task, task.split or listed.get(task.id)) for task in tasks]


def _forced(
    suites: Mapping[str, Sequence[tuple[Unplaced, Split | None]]], seen: Collection[str]
) -> dict[str, Split]:
    first: dict[str, tuple[str, Split]] = {}
    for suite, tasks in suites.items():
        for task, split in tasks:
            if split is None or (split == "holdout" and task.fingerprint in seen):
                continue
            name = f"{suite}/{task.id}"
            other, other_split = first.setdefault(task.fingerprint, (name, split))
            if other_split != split:
                what = "in one group" if task.group else "the same task"
                message = f"{other} is in {other_split} and {name} is in {split}, but they are {what}"
                raise BadInput("split_conflict", message, "remove one of them, or put both in one split")
    return {fingerprint: split for fingerprint, (_, split) in first.items()}


def _drawn(fingerprint: str, shares: _Shares, seen: bool) -> Split:
    if shares:
        split = _pick(shares, _point("split", fingerprint))
        if split != "holdout" or not seen:
            return split
    unsealed = _scaled({split: share for split, share in shares.items() if split != "holdout"})
    return _pick(unsealed or _EVEN, _point("seen", fingerprint))


def _point(purpose: str, fingerprint: str) -> int:
    return int(digest(purpose, fingerprint.partition(":")[0])[:16], 16)


def _pick(shares: _Shares, point: int) -> Split:
    for split, share in shares.items():
        point -= share.numerator * _POINTS // share.denominator
        if point < 0:
            return split
    return split


class _Floors:
    """Tops up the splits that chance left too small, with as few moves as it can.

    Of a suite's n distinct tasks, a split with a share gets at least min(5, int(0.6 * share * n)), and at
    least one if n is 3 or more. It gets fewer only if the tasks that could move are fixed, or needed where
    they are.
    """

    def __init__(
        self,
        placed: dict[str, Split],
        members: Mapping[str, Collection[str]],
        shares: Mapping[str, _Shares],
        fixed: Collection[str],
        seen: Collection[str],
    ) -> None:
        self._placed, self._members, self._fixed, self._seen = placed, members, fixed, seen
        # For each suite and split, how many tasks it has above its floor.
        self._spare = {suite: Counter(placed[task] for task in tasks) for suite, tasks in members.items()}
        for suite, tasks in members.items():
            for split, share in shares[suite].items():
                self._spare[suite][split] -= max(len(tasks) >= 3, min(5, int(share * len(tasks) * 3 / 5)))

    def top_up(self) -> None:
        for suite, spare in self._spare.items():
            for split in reversed(SPLITS):  # holdout first, since it has the fewest tasks to choose from
                while spare[split] < 0 and (moves := next(self._ways_to_fill(suite, split), None)):
                    for task, target in moves:
                        self._move(task, target)

    def _ways_to_fill(self, suite: str, split: Split) -> Iterator[list[tuple[str, Split]]]:
        free = [task for task in self._members[suite] if task not in self._fixed]
        free = [task for task in free if self._placed[task] != split]
        free.sort(key=lambda task: (-self._spare[suite][self._placed[task]], _point("top up", task)))
        allowed = [task for task in free if split != "holdout" or task not in self._seen]
        for task in allowed:
            if not self._needed_in(task):
                yield [(task, split)]
        # A seen task cannot be sealed, but it can stand in for an unseen one that can.
        for task in allowed:
            if self._needed_in(task) == [suite]:
                for other in free:
                    if self._placed[other] != self._placed[task] and not self._needed_in(other):
                        yield [(other, self._placed[task]), (task, split)]

    def _needed_in(self, task: str) -> list[str]:
        split = self._placed[task]
        return [suite for suite in self._suites_of(task) if self._spare[suite][split] <= 0]

    def _suites_of(self, task: str) -> list[str]:
        return [suite for suite, tasks in self._members.items() if task in tasks]

    def _move(self, task: str, split: Split) -> None:
        for suite in self._suites_of(task):
            self._spare[suite][self._placed[task]] -= 1
            self._spare[suite][split] += 1
        self._placed[task] = split
