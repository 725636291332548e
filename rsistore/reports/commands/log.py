"""`rsis log`: commits with what became of them, and the ledger's entries."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from msgspec import Struct

from rsistore.ledger.reader import History
from rsistore.ledger.revisions import names_of, resolve_commit
from rsistore.queries.rejected import recorded_rejection
from rsistore.queries.wording import moment
from rsistore.records.events import AnyEvent
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Decision, Question
from rsistore.rules.state import ordinal


class LoggedCommit(Struct, frozen=True):
    """`verdict` is the latest that the commit got as a candidate, and null if it never was one."""

    commit: str
    tree: str
    parents: tuple[str, ...]
    message: str
    time: datetime
    git_revision: str | None
    refs: list[str]
    verdict: str | None = None
    reason: str | None = None
    decision: str | None = None


class LoggedEntry(Struct, frozen=True):
    entry: str
    seq: int
    time: datetime
    signer: str
    event: AnyEvent


class Log(Struct, frozen=True):
    """Newest first. `entries` is filled in place of `commits` for `--ledger`."""

    commits: list[LoggedCommit] = []
    entries: list[LoggedEntry] = []


def log(history: History, rev: str | None = None, most: int | None = None) -> Log:
    """Every commit, or else `rev` and its ancestors."""
    names = names_of(history)
    commits = _ancestors(history, resolve_commit(history, rev)) if rev else _newest_first(history)
    return Log([logged_commit(history, commit, names) for commit in islice(commits, most)])


def ledger_log(history: History, most: int | None = None) -> Log:
    numbers = islice(reversed(range(history.state.summary.entries)), most)
    return Log(entries=[logged_entry(history, seq) for seq in numbers])


def logged_entry(history: History, seq: int) -> LoggedEntry:
    entry_id, entry = history.entry(seq)
    return LoggedEntry(entry_id, seq, moment(entry.time_ms), entry.signer, entry.event)


def logged_commit(history: History, commit_id: str, names: dict[str, str]) -> LoggedCommit:
    commit = history.store.get(commit_id, Commit)
    refs = [name for name, named in names.items() if named == commit_id]
    if "selected" in refs and "holdout_consumed" not in names:  # until then it only repeats last_kept
        refs.remove("selected")
    return LoggedCommit(
        commit_id,
        commit.tree,
        commit.parents,
        commit.message,
        moment(commit.time_ms),
        commit.git_revision,
        refs,
        *_latest_verdict(history, commit_id),
    )


def _latest_verdict(history: History, commit: str) -> tuple[str | None, str | None, str | None]:
    for decision_id in reversed(history.state.judged.below(f"{commit}/")):
        decision = history.store.get(decision_id, Decision)
        verdict, arms = decision.verdict, history.store.get(decision.question, Question).arms
        if verdict.result == "measured":  # as by the holdout, which is no verdict on the commit
            continue
        if verdict.result == "keep" and arms[verdict.winner].commit != commit:
            return "discard", "outranked", decision_id
        return verdict.result, verdict.reason, decision_id
    rejection = recorded_rejection(history, commit)
    return (rejection.result, rejection.reason, None) if rejection else (None, None, None)


def _newest_first(history: History) -> Iterator[str]:
    for number in reversed(range(history.state.summary.commits)):
        yield history.state.commit_order.get(ordinal(number)) or ""


def _ancestors(history: History, commit: str) -> Iterator[str]:
    yield commit
    while parents := history.store.get(commit, Commit).parents:
        yield (commit := parents[0])
