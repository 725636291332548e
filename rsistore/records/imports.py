"""Trials that another tool ran. They inform, and no gate reads them, so they never move a ref."""

from collections.abc import Iterator
from typing import Literal

from msgspec import UNSET, UnsetType

from rsistore.records.base import Count, Id, Kind, Part, Record, Reward
from rsistore.records.settings import Plugin
from rsistore.records.trials import Usage

ImportedOutcome = Literal["scored", "unscored", "infra", "interrupted"]


class KeptFiles(Part, frozen=True):
    """Raw files with their secrets masked. `originals` is one hash of them all as they were found."""

    tree: Id
    originals: Id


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
    files: KeptFiles


class ImportedJob(Record, frozen=True):
    """A job's folder as it stood. `files` are the job's own, outside its trials' folders."""

    kind = Kind.IMPORT

    source: str  # the importer's name
    name: str
    source_id: str | None
    planned: Count | None
    files: KeptFiles
    trials: tuple[ImportedTrial, ...]
    plugin: Plugin | UnsetType = UNSET

    def links(self) -> Iterator[str]:
        yield self.files.tree
        yield from (trial.files.tree for trial in self.trials)
