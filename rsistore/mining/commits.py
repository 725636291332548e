"""What a commit changed, and whether it could be a task. No test is run here."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from rsistore.workspaces.git import git
from rsistore.workspaces.protected import RowTests, runnable

MOST_SOURCE_FILES = 30
MOST_SOURCE_LINES = 2000

SkipReason = Literal[
    "no_parent",
    "merge",
    "no_test_change",
    "no_source_change",
    "no_message",
    "too_large",
    "missing_files",
    "setup_fails",
    "fails_with_change",
    "passes_without_change",
    "flaky",
    "timeout",
]

_PROSE = re.compile(r"(.*/)?(.*\.(md|rst|adoc)|CHANGE(S|LOG)|NEWS|AUTHORS|LICEN[CS]E)")
_TRAILER = re.compile(r"^([\w-]+-by|Change-Id): .*\n?", re.MULTILINE | re.IGNORECASE)
_PLAIN_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")


class Skipped(NamedTuple):
    reason: SkipReason
    log: str = ""


class MinedCommit(NamedTuple):
    """`source` and `tests` are the files that it changed. `patch` is of the source alone."""

    id: str
    parent: str
    message: str
    source: list[str]
    tests: list[str]  # those that a test program can be given
    protected: list[str]
    patch: str
    test_patch: str


def newest_first(repository: Path, head: str) -> list[list[str]]:
    """Each commit, followed by its parents. None comes after one of its ancestors."""
    listed = git(repository, "rev-list", "--date-order", "--parents", head).decode()
    return [line.split() for line in listed.splitlines()]


def examine(repository: Path, ids: list[str], rules: RowTests) -> MinedCommit | Skipped:
    if len(ids) != 2:
        return Skipped("merge" if len(ids) > 2 else "no_parent")
    commit, parent = ids
    listed = _text(repository, *_PLAIN_DIFF, "-z", "--name-status", parent, commit).split("\0")
    status = dict(zip(listed[1::2], listed[::2], strict=False))
    protected = [path for path in status if rules.is_protected(path)]
    tests = runnable([path for path in protected if status[path] != "D" and rules.is_test(path)])
    source = [path for path in status if not (rules.is_protected(path) or _PROSE.fullmatch(path))]
    if not (tests if "{tests}" in rules.test else protected):
        return Skipped("no_test_change")
    if not source:
        return Skipped("no_source_change")
    if len(source) > MOST_SOURCE_FILES or len(protected) > 10 * MOST_SOURCE_FILES:
        return Skipped("too_large")
    patch, test_patch = (
        _text(repository, "--literal-pathspecs", *_PLAIN_DIFF, "-p", parent, commit, "--", *paths)
        for paths in (source, protected)
    )
    if len(lines_of(patch, "+")) + len(lines_of(patch, "-")) > MOST_SOURCE_LINES:
        return Skipped("too_large")
    written = _text(repository, "rev-list", "-1", "--encoding=UTF-8", "--format=%B", commit)
    if not (message := _TRAILER.sub("", written.partition("\n")[2]).strip()):
        return Skipped("no_message")
    return MinedCommit(commit, parent, message, source, tests, protected, patch, test_patch)


def lines_of(patch: str, sign: Literal["+", "-", " "]) -> list[str]:
    """The lines that a patch adds, removes or keeps."""
    headers = ("+++ ", "--- ")
    return [line[1:].strip() for line in patch.split("\n") if line[:1] == sign and line[:4] not in headers]


def _text(repository: Path, *arguments: str) -> str:
    return git(repository, *arguments).decode(errors="replace")
