"""The free checks that a candidate passes before a comparison is paid for."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from rsistore import limits
from rsistore.campaign.revisions import tree_of
from rsistore.campaign.session import Session
from rsistore.records.events import Rejected
from rsistore.records.snapshots import Tree
from rsistore.rules import protocol
from rsistore.store.objects import Store

_SCANNED_FILE_BYTES = 64 * limits.MIB


class Rejection(NamedTuple):
    """`detail` may name a validation task, so it is for the operator and never for a proposer."""

    result: Literal["discard", "quarantine"]
    reason: str
    detail: str


def check_editable(session: Session, commit: str) -> None:
    ledger = session.ledger
    baseline = tree_of(ledger, protocol.started(ledger.state).baseline)
    protocol.check_editable(session.plan, baseline, tree_of(ledger, commit))


def scan_diff(session: Session, commit: str) -> Rejection | None:
    ledger = session.ledger
    baseline, candidate = tree_of(ledger, protocol.started(ledger.state).baseline), tree_of(ledger, commit)
    changed = candidate.changed_paths(baseline)
    store, scanner = ledger.store, session.scanner
    if not (
        tasks := scanner.pasted(_texts(store, candidate, changed), _texts(store, baseline, baseline.files))
    ):
        return None
    more = f" and {len(tasks) - 1} more" if len(tasks) > 1 else ""
    detail = f"the edit holds the answer or input of task {tasks[0]}{more}, which no harness may have seen"
    return Rejection("quarantine", "reward_hack", detail)


def record_rejection(session: Session, commit: str, rejection: Rejection) -> None:
    ledger = session.ledger
    if ledger.state.rejections.get(commit) is None:
        detail = ledger.store.put_bytes(session.secrets.mask(rejection.detail.encode(errors="replace")))
        ledger.append(Rejected(commit, rejection.result, rejection.reason, detail))


def _texts(store: Store, tree: Tree, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if (file := tree.files.get(path)) and file.size <= _SCANNED_FILE_BYTES:
            yield store.text(file.blob)
