"""What a proposer was asked, and what came of it."""

from collections.abc import Iterator
from typing import Literal

from rsistore.records.base import Count, Id, Kind, Part, Record
from rsistore.records.trials import Isolation, Usage

Result = Literal["keep", "discard", "quarantine", "undecided"]


class Proposal(Record, frozen=True):
    """One round's call on the proposer. Each candidate's commit message is its hypothesis.

    `failure` says why there is no candidate. `isolation` is that of a proposer that ran code, or was
    declared unconfined. `sources` names the supplied edits that the round used up.
    """

    kind = Kind.PROPOSAL

    campaign: Count
    round: Count
    proposer: str
    parent: Id
    commits: tuple[Id, ...]
    failure: str | None = None
    prompt: Id | None = None
    reply: Id | None = None
    trajectory: Id | None = None
    usage: Usage | None = None
    isolation: Isolation | None = None
    sources: tuple[str, ...] = ()
    reports: Id | None = None  # the tree of a command's own notes, which its next round is shown

    def links(self) -> Iterator[str | None]:
        yield from (self.parent, *self.commits, self.prompt, self.reply, self.trajectory, self.reports)


class RoundOutcome(Part, frozen=True):
    """How a round ended. Without a `decision`, no comparison was finished."""

    result: Result
    reason: str
    commit: Id | None = None
    decision: Id | None = None
    question: Id | None = None
