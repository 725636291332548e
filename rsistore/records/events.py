"""What can happen in a store, and the ledger entry that records it."""

from collections.abc import Iterator
from typing import Literal

from rsistore.records.analyses import Analyses
from rsistore.records.base import Count, Id, Kind, Part, Record
from rsistore.records.proposals import RoundOutcome
from rsistore.records.settings import Terms
from rsistore.records.trials import Arm

Label = Literal["pass", "fail"]
RefName = Literal["last_kept", "frozen_candidate", "holdout_consumed"]


class SignOff(Part, frozen=True):
    """A ref moves only if it still holds `old`. The entry around it names the signer."""

    ref: RefName
    old: Id | None
    new: Id
    plan: Id
    decision: Id | None


class Event(Part, frozen=True, tag_field="type"):
    """One thing that happened."""

    def links(self) -> Iterator[str | None]:
        return iter(())


class Committed(Event, frozen=True, tag="committed"):
    """A harness was stored. Rescued work leaves HEAD where it is."""

    commit: Id
    moves_head: bool

    def links(self) -> Iterator[str]:
        yield self.commit


class Attached(Event, frozen=True, tag="attached"):
    """Files were stored as evidence on a commit."""

    commit: Id
    tree: Id

    def links(self) -> Iterator[str]:
        yield self.tree


class Started(Event, frozen=True, tag="started"):
    """A campaign began: the plan is pinned, and its baseline is `last_kept`."""

    sign_off: SignOff
    terms: Terms

    def links(self) -> Iterator[str]:
        yield self.sign_off.plan


class Amended(Event, frozen=True, tag="amended"):
    """The campaign's terms changed."""

    terms: Terms


class Asked(Event, frozen=True, tag="asked"):
    """A question was put, before any trial of it."""

    question: Id

    def links(self) -> Iterator[str]:
        yield self.question


class Recorded(Event, frozen=True, tag="recorded"):
    """A batch of receipts and charges, and the wall time that it took. `adopted`: found after a crash."""

    receipts: tuple[Id, ...]
    elapsed_ms: Count
    adopted: bool = False
    charges: tuple[Id, ...] = ()

    def links(self) -> Iterator[str]:
        yield from (*self.receipts, *self.charges)


class Proposed(Event, frozen=True, tag="proposed"):
    """A round's candidates were stored. HEAD stays where it is."""

    proposal: Id

    def links(self) -> Iterator[str]:
        yield self.proposal


class Rejected(Event, frozen=True, tag="rejected"):
    """A candidate was turned away before any comparison. `detail` is for the operator only."""

    commit: Id
    result: Literal["discard", "quarantine"]
    reason: str
    detail: Id

    def links(self) -> Iterator[str]:
        yield self.detail


class RoundEnded(Event, frozen=True, tag="round_ended"):
    """A loop's round is over."""

    round: Count
    outcome: RoundOutcome


class Imported(Event, frozen=True, tag="imported"):
    """Trials that ran elsewhere were stored. They inform, and never move a ref."""

    job: Id

    def links(self) -> Iterator[str]:
        yield self.job


class Decided(Event, frozen=True, tag="decided"):
    """A question got its final answer."""

    decision: Id
    sign_off: SignOff | None

    def links(self) -> Iterator[str]:
        yield self.decision


class Frozen(Event, frozen=True, tag="frozen"):
    """The search ended. `arms` are all the harnesses that the holdout will run, H0 first.

    Until the holdout opens, a later one may declare other analyses for the same candidate.
    """

    sign_off: SignOff
    arms: tuple[Arm, ...]
    analyses: Analyses = Analyses()


class HoldoutOpened(Event, frozen=True, tag="holdout_opened"):
    """The holdout was consumed by the question that the sign-off names. `look` is 1 for sealed tasks."""

    sign_off: SignOff
    look: Count

    def links(self) -> Iterator[str]:
        yield self.sign_off.new


class HoldoutResumed(Event, frozen=True, tag="holdout_resumed"):
    """An interrupted attempt carried on."""


class RollbackAccepted(Event, frozen=True, tag="rollback_accepted"):
    """The user chose to go on with a store that lacks the head that the witness had seen."""

    witnessed_seq: Count
    witnessed_entry: Id


class Approved(Event, frozen=True, tag="approved"):
    """The entry's signer agrees that the holdout may be spent on this candidate."""

    plan: Id
    candidate: Id


class Labelled(Event, frozen=True, tag="labelled"):
    """The entry's signer judged a trial. It informs no verdict. Null takes the trial's label away."""

    receipt: Id
    label: Label | None
    note: Id | None

    def links(self) -> Iterator[str | None]:
        yield self.note


class Redacted(Event, frozen=True, tag="redacted"):
    """Blobs were removed, and tombstones stand for them. `lost`: by damage, which the user accepted."""

    blobs: tuple[Id, ...]
    reason: str
    lost: bool = False


class Merged(Event, frozen=True, tag="merged"):
    """A history that had diverged was joined to this one.

    `replaced` are the ids of its entries, and `originals` are blobs that hold them as they were signed. The
    other fields list its work that could not be recorded again here, and is set aside.
    """

    replaced: tuple[Id, ...]
    originals: tuple[Id, ...]
    questions: tuple[Id, ...] = ()
    receipts: tuple[Id, ...] = ()
    charges: tuple[Id, ...] = ()
    others: tuple[Id, ...] = ()

    def links(self) -> Iterator[str]:
        yield from (*self.originals, *self.questions, *self.receipts, *self.charges, *self.others)


AnyEvent = (
    Committed
    | Attached
    | Started
    | Amended
    | Asked
    | Recorded
    | Proposed
    | Rejected
    | RoundEnded
    | Imported
    | Decided
    | Frozen
    | HoldoutOpened
    | HoldoutResumed
    | RollbackAccepted
    | Approved
    | Labelled
    | Redacted
    | Merged
)


class Entry(Record, frozen=True):
    """One link of the ledger. It is stored with its signature on a second line."""

    kind = Kind.ENTRY

    format: int
    store: str
    seq: Count
    parents: tuple[Id, ...]
    time_ms: Count
    signer: str
    event: AnyEvent

    def links(self) -> Iterator[str | None]:
        return self.event.links()
