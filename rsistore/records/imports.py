"""Trials that another tool ran. They inform, and no gate reads them, so they never move a ref."""

from collections.abc import Iterator
from typing import Literal

from rsistore.records.base import Count, Id, Kind, Part, Record, Reward
from rsistore.records.trials import Usage

ImportedOutcome = Literal["scored", "unscored", "infra", "interrupted"]


class ImportedTrial(Part, frozen=True):
    """The receipt of one trial folder. `reason` says what went wrong, even beside a reward."""

    name: str
    task: str
    outcome: ImportedOutcome
    reason: str | None
    reward: Reward | None
    rewards: str  # the verifier's own values as JSON text, since a record holds no floats
    usage: Usage
    agent: str | None
    model: str | None
    task_digest: str | None
    files: Id


class ImportedJob(Record, frozen=True):
    """A job's folder as it stood. `files` is the tree of what lay outside its trials' folders."""

    kind = Kind.IMPORT

    source: Literal["harbor"]
    name: str
    source_id: str | None
    planned: Count | None
    files: Id
    trials: tuple[ImportedTrial, ...]

    def links(self) -> Iterator[str]:
        yield self.files
        yield from (trial.files for trial in self.trials)
