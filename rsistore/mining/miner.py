"""Going through a history, newest first, and writing the commits that make tasks as rows."""

import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import msgspec

from rsistore.errors import BadInput
from rsistore.mining.checking import CommitChecker
from rsistore.mining.commits import MinedCommit, Skipped, SkipReason, examine, newest_first
from rsistore.mining.grouping import groups_of, splits_by_date
from rsistore.mining.statements import Flag, NoBudget, flags_of, new_names, written_statement
from rsistore.records.base import digest
from rsistore.records.plans import Task
from rsistore.records.settings import ModelSettings
from rsistore.trials.models import Models
from rsistore.workspaces.protected import RowTests
from rsistore.workspaces.repositories import Repository

GIVES_UP_AFTER = 10  # commits, if the tests could pass on none of them

_OWN_GROUP = re.compile("[0-9a-f]{12}")  # any other is the user's, and stays
_Row = dict[str, Any]
_CANNOT_RUN: dict[SkipReason, tuple[str, str]] = {
    "fails_with_change": (
        "the test command fails on every commit that was tried, even with its change",
        "try it in a fresh clone; only PATH and HOME are passed on, and `--setup` can install what it needs",
    ),
    "setup_fails": ("the setup command fails on every commit", "try it in a fresh clone"),
    "timeout": ("the tests run out of time on every commit", "raise `--timeout`, or run fewer with {tests}"),
    "missing_files": ("no commit has all of its files here", ""),  # the log has a hint of its own
}


@dataclass(frozen=True)
class MiningRequest:
    repository: Path
    tests: RowTests
    output: Path
    cache: Path  # for what a kill must not lose, and for what the setup command makes
    environ: Mapping[str, str]
    most: int | None = None
    model: str | None = None
    by_date: bool = False
    jobs: int = 1
    keys: Mapping[str, str] | None = None  # where the model's key is, if not in `environ`


class Mined(msgspec.Struct, frozen=True):
    """`skipped` counts commits by reason, and `flagged` counts the tasks that may be unfair."""

    file: str
    tasks: int
    skipped: dict[str, int]
    flagged: dict[str, int]
    warnings: list[str]


class _Checked(msgspec.Struct, frozen=True):
    """A line of the journal. A commit that makes a task has a `statement`."""

    commit: str
    skipped: Skipped | None = None
    statement: str = ""
    flags: list[Flag] = []


def mine(request: MiningRequest, on_progress: Callable[[int, int, int], None]) -> Mined:
    """`on_progress` is given the commits seen, all commits, and the tasks so far."""
    repository = Repository(request.repository)
    history = newest_first(repository.folder, repository.commit("HEAD"))
    miner = _Miner(request, repository)
    skipped, found, last_failure, has_passed = Counter[str](), dict(miner.earlier), None, bool(miner.earlier)
    lacking = None
    with miner:
        for seen, (commit, checked) in enumerate(miner.checked(history, lambda: len(found)), 1):
            if commit and not checked.skipped:
                found.setdefault(commit.id, miner.row(commit, checked))
                has_passed = True
            elif checked.skipped:
                skipped[checked.skipped.reason] += 1
                last_failure = checked.skipped if checked.skipped.reason in _CANNOT_RUN else last_failure
                if checked.skipped.reason == "missing_files":
                    lacking = checked.skipped.log.replace("\nhint: ", "; ")
                has_passed |= checked.skipped.reason in ("passes_without_change", "flaky")
            on_progress(seen, len(history), len(found))
            if not has_passed and sum(skipped[reason] for reason in _CANNOT_RUN) >= GIVES_UP_AFTER:
                break
    if found:
        _write(request, repository, found, history[::-1])
    miner.journal.unlink(missing_ok=True)  # the next run may have other tools at hand
    if last_failure and not has_passed:
        cause, hint = _CANNOT_RUN[last_failure.reason]
        if not hint:
            said, _, hint = last_failure.log.partition("\nhint: ")
            raise BadInput("mine", f"{cause}: {said}", hint)
        (log := request.cache / "last-failure.log").write_text(last_failure.log + "\n")
        ending = " · ".join([line.strip() for line in last_failure.log.splitlines() if line.strip()][-3:])
        raise BadInput("mine", f"{cause}: {ending[-400:] or 'it printed nothing'}", f"{hint}; see {log}")
    shallow = f"{repository.folder} is a shallow clone, so its older commits are missing"
    if repository.is_shallow and not found:
        raise BadInput("shallow", f"{shallow}, and those that it has make no task", repository.deepen)
    flagged = Counter(flag for row in found.values() for flag in row.get("flags", ()))
    warnings = [f"{shallow}; {repository.deepen}"] if repository.is_shallow else []
    warnings += filter(None, [lacking])
    if skipped["passes_without_change"] > len(found):
        warnings.append(
            "the tests often pass without the change: if they load an installed copy of your code, "
            'point them at this one, as in `--test "PYTHONPATH=lib pytest {tests}"`'
        )
    return Mined(str(request.output), len(found), dict(skipped.most_common()), dict(flagged), warnings)


class _Miner(ExitStack):
    """Checks commits on several threads, and notes each result in a journal."""

    def __init__(self, request: MiningRequest, repository: Repository) -> None:
        super().__init__()
        self._request, self._repository, self._stop = request, repository, Event()
        self._beside = request.output.resolve().parent
        self.earlier = _earlier_rows(request)
        name = digest(str(repository.folder), request.tests, request.model)[:16]
        self.journal = request.cache / f"{name}.jsonl"
        self._known = _read_journal(self.journal)

    def checked(
        self, history: list[list[str]], found: Callable[[], int]
    ) -> Iterator[tuple[MinedCommit | None, _Checked]]:
        """In the order of `history`, so the number of jobs changes no result."""
        request = self._request
        threads, most = self._start(), request.most or len(history) + found()
        waiting: deque[tuple[MinedCommit, Future[_Checked]]] = deque()
        for ids in history:
            # No more are tested than could still be wanted.
            while waiting and (len(waiting) >= 4 * request.jobs or len(waiting) + found() >= most):
                yield waiting[0][0], waiting.popleft()[1].result()
            if found() >= most and ids[0] not in self.earlier:
                return
            if isinstance(commit := examine(self._repository.folder, ids, request.tests), Skipped):
                yield None, _Checked(ids[0], commit)
            elif commit.id in self.earlier:
                yield commit, _Checked(commit.id)
            else:
                waiting.append((commit, threads.submit(self._check, commit)))
        for commit, future in waiting:
            yield commit, future.result()

    def row(self, commit: MinedCommit, checked: _Checked) -> _Row:
        tests = self._request.tests
        optional = {"setup": tests.setup, "protect": tests.protect, "flags": checked.flags}
        return {
            "id": commit.id[:12],
            "input": checked.statement,
            "repo": os.path.relpath(self._repository.folder, self._beside),
            "commit": commit.parent,
            "solution": commit.id,
            "test": tests.test,
            "tests": commit.tests,
            "timeout": tests.timeout,
        } | {name: value for name, value in optional.items() if value}

    def _start(self) -> ThreadPoolExecutor:
        request = self._request
        request.cache.mkdir(parents=True, exist_ok=True)
        self._models = self.enter_context(closing(Models(NoBudget(), request.keys or request.environ)))
        if request.model:
            self._models.gateway.check(ModelSettings(request.model))
        self._checker = self.enter_context(
            CommitChecker(self._beside, request.cache, request.environ, self._stop)
        )
        threads = ThreadPoolExecutor(request.jobs, thread_name_prefix="mine")
        self.callback(threads.shutdown, cancel_futures=True)
        self.callback(self._stop.set)
        return threads

    def _check(self, commit: MinedCommit) -> _Checked:
        if known := self._known.get(commit.id):
            return known
        checked = _Checked(commit.id)
        if skipped := self._checker.check(Task(commit.id[:12], "", metadata=self.row(commit, checked))):
            checked = _Checked(commit.id, skipped)
        else:
            names, statement = new_names(self._repository.folder, commit), commit.message
            if self._request.model:
                model = ModelSettings(self._request.model)
                statement = written_statement(self._models, model, commit, names, self._stop.is_set)
            checked = _Checked(commit.id, None, statement, flags_of(statement, commit, names))
        with self.journal.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(checked))
        return checked


def _read_journal(path: Path) -> dict[str, _Checked]:
    known = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, msgspec.MsgspecError):  # a kill may have cut it short
            checked = msgspec.json.decode(line, type=_Checked)
            known[checked.commit] = checked
    return known


def _earlier_rows(request: MiningRequest) -> dict[str, _Row]:
    """Rows that the same commands gave before stay as they are, with the user's edits."""
    output, tests = request.output, request.tests
    if output.suffix.lower() != ".jsonl":
        raise BadInput("usage", f"{output} does not end in .jsonl", "the rows are JSON lines; name it so")
    if not output.resolve().parent.is_dir():
        raise BadInput("file", f"there is no folder {output.parent}", "make it, or give another `-o`")
    with suppress(ValueError, KeyError, TypeError, msgspec.MsgspecError):
        lines = output.read_text("utf-8-sig").split("\n") if output.exists() else []
        rows = [msgspec.json.decode(line, type=_Row) for line in lines if line.strip()]
        if all((row["test"], row.get("setup", "")) == (tests.test, tests.setup) for row in rows):
            return {row["solution"]: row for row in rows}
    message = f"{output} exists, and holds other rows than these commands mined"
    raise BadInput("file", message, "delete it, or name another file with `-o`")


def _write(
    request: MiningRequest, repository: Repository, rows: dict[str, _Row], oldest_first: list[list[str]]
) -> None:
    examined = (examine(repository.folder, ids, request.tests) for ids in oldest_first if ids[0] in rows)
    ordered = [commit for commit in examined if isinstance(commit, MinedCommit)]
    splits = splits_by_date(len(ordered))
    for commit, group, split in zip(ordered, groups_of(ordered), splits, strict=True):
        if request.by_date:  # a group lies in one split
            rows[commit.id] |= {"group": f"{group}-{split}", "split": split}
        elif _OWN_GROUP.fullmatch(str(rows[commit.id].get("group", group))):
            rows[commit.id]["group"] = group
    age = {ids[0]: number for number, ids in enumerate(oldest_first)}
    lines = [
        msgspec.json.encode(rows[commit]) + b"\n" for commit in sorted(rows, key=lambda c: age.get(c, -1))
    ]
    draft = request.output.resolve().with_suffix(".jsonl.part")
    draft.write_bytes(b"".join(lines))
    draft.replace(request.output.resolve())
