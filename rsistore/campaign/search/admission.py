"""The free checks that a candidate passes before a comparison is paid for."""

from collections.abc import Iterable, Iterator, Sequence

from rsistore import limits
from rsistore.campaign.execution.session import Session
from rsistore.errors import Refused
from rsistore.gates.registry import gate_of
from rsistore.ledger.revisions import tree_of
from rsistore.queries.rejected import Rejection
from rsistore.queries.wording import paths_text
from rsistore.records.events import Rejected
from rsistore.records.plans import JUDGE
from rsistore.records.settings import ProposerSettings
from rsistore.records.snapshots import Tree
from rsistore.rules import protocol
from rsistore.store.objects import Store

_SCANNED_FILE_BYTES = 64 * limits.MIB


def screen(session: Session, commit: str, settings: ProposerSettings) -> Rejection | None:
    """For a proposer's edit: the diff guard, the size limit and the scan."""
    try:
        check_editable(session, commit)
    except Refused as refused:
        return Rejection("discard", "not_editable", refused.message)
    if (grown := growth(session, commit)) > settings.max_growth:
        detail = f"it is {grown:,} bytes larger than H0, and the limit is {settings.max_growth:,}"
        return Rejection("discard", "too_large", detail)
    return _forbidden(session, commit, settings.forbidden) or scan_diff(session, commit)


def _forbidden(session: Session, commit: str, strings: Sequence[str]) -> Rejection | None:
    ledger = session.ledger
    candidate = tree_of(ledger, commit)
    changed = candidate.changed_paths(tree_of(ledger, protocol.started(ledger.state).baseline))
    for text in _texts(ledger.store, candidate, changed if strings else ()):
        if found := next((string for string in strings if string.casefold() in text.casefold()), None):
            return Rejection("quarantine", "forbidden", f"the edit holds {found!r}")
    return None


def growth(session: Session, commit: str) -> int:
    """In bytes, and over H0, so that many small edits cannot add up without limit."""
    ledger = session.ledger
    return tree_of(ledger, commit).size - tree_of(ledger, protocol.started(ledger.state).baseline).size


def check_editable(session: Session, commit: str) -> None:
    ledger = session.ledger
    baseline = tree_of(ledger, protocol.started(ledger.state).baseline)
    candidate, experiment = tree_of(ledger, commit), session.experiment
    protocol.check_editable(session.plan, baseline, candidate)
    incumbent = tree_of(ledger, protocol.started(ledger.state).last_kept)
    if cause := gate_of(session.plan.stages[JUDGE].gate).refusal(incumbent, candidate, ledger.store.read):
        message = f"`{session.plan.protocol}` does not allow this edit: {cause}"
        raise Refused("not_editable", message, "undo that change and commit again; no trial was run")
    # Where these lie inside the harness's folder, `rsis restore` would write over them.
    private, folder = (
        experiment.private_paths(session.live.config),
        experiment.path(session.plan.harness.path),
    )
    for path in candidate.changed_paths(baseline):
        if any((folder / path).is_relative_to(place) for place in private):
            message = f"the candidate writes {path}, which belongs to the plan and not to the harness"
            raise Refused("not_editable", message, "undo that change and commit again; no trial was run")


def scan_diff(session: Session, commit: str) -> Rejection | None:
    ledger = session.ledger
    baseline, candidate = tree_of(ledger, protocol.started(ledger.state).baseline), tree_of(ledger, commit)
    changed = candidate.changed_paths(baseline)
    if not (found := hidden_text_in(session, _texts(ledger.store, candidate, changed))):
        return None
    return Rejection("quarantine", "reward_hack", f"the edit holds {found}, which no harness may have seen")


def hidden_text_in(session: Session, texts: Iterable[str]) -> str | None:
    """Names, for the operator, what they hold of the validation and holdout tasks."""
    ledger = session.ledger
    baseline = tree_of(ledger, protocol.started(ledger.state).baseline)
    if not (tasks := session.scanner.pasted(texts, _texts(ledger.store, baseline, baseline.files))):
        return None
    return f"the answer or input of task {paths_text(tasks, 1)}"


def record_rejection(session: Session, commit: str, rejection: Rejection) -> None:
    ledger = session.ledger
    if ledger.state.rejections.get(commit) is None:
        detail = ledger.store.put_bytes(session.secrets.mask(rejection.detail.encode(errors="replace")))
        ledger.append(Rejected(commit, rejection.result, rejection.reason, detail))


def _texts(store: Store, tree: Tree, paths: Iterable[str]) -> Iterator[str]:
    """A file's name can hold an answer as well as its content can."""
    for path in paths:
        if file := tree.files.get(path):
            yield path
            if file.size <= _SCANNED_FILE_BYTES:
                yield store.text(file.blob)
