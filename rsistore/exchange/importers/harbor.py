"""Importing Harbor jobs: a receipt for each trial, with its raw files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rsistore.errors import BadInput
from rsistore.exchange.importers.harbor_folders import FoundJob, Listing, find_jobs, trial_files
from rsistore.exchange.importers.harbor_secrets import JobSecrets
from rsistore.ledger.writer import Ledger, writing
from rsistore.records.base import digest, encode
from rsistore.records.events import Imported
from rsistore.records.imports import ImportedJob, ImportedTrial, KeptFiles
from rsistore.records.snapshots import File, Tree
from rsistore.store.files import hash_file
from rsistore.tasks.harbor_results import HarborTrial


@dataclass
class Import:
    """Every job that was found, by id, whether or not the store had it already."""

    jobs: dict[str, ImportedJob] = field(default_factory=dict)
    new_jobs: int = 0
    new_trials: int = 0
    masked: list[Path] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)


def import_harbor(folder: Path, store: Path, home: Path, environment: Mapping[str, str]) -> Import:
    """Import what is new below `folder`. The credentials in `environment` are masked wherever they occur."""
    found, unreadable = find_jobs(folder)
    with writing(store, home, create=True) as ledger:
        importer = _Importer(ledger, environment, Import(left_out=unreadable))
        importer.add(found)
        return importer.done


class _Importer:
    def __init__(self, ledger: Ledger, environment: Mapping[str, str], done: Import) -> None:
        self.done = done
        self._ledger, self._store, self._environment = ledger, ledger.store, environment
        earlier = [self._store.get(job_id, ImportedJob) for job_id in ledger.state.imported_jobs()]
        self._trials = {trial for job in earlier for trial in job.trials}
        # Files seen before are not masked afresh: a key that the first import knew may be unknown now.
        kept = [job.files for job in earlier] + [trial.files for trial in self._trials]
        self._kept = {files.originals: files for files in kept}

    def add(self, found: Sequence[FoundJob]) -> None:
        # All are read before any is recorded, so that a refusal leaves nothing written.
        for job in map(self._job, found):
            self.done.jobs[self._store.put(job)] = job
        for job_id, job in self.done.jobs.items():
            if self._ledger.state.imports.get(job_id) is None:
                self._ledger.append(Imported(job_id))
                self.done.new_jobs += 1
                self.done.new_trials += len(set(job.trials) - self._trials)
                self._trials.update(job.trials)

    def _job(self, found: FoundJob) -> ImportedJob:
        names = {name for trial in found.trials.values() for name in (trial.task, trial.agent, trial.model)}
        public = "\n".join(name for name in (found.folder.name, *names) if name)
        secrets = JobSecrets(found.configs(), self._environment, public)
        return ImportedJob(
            source="harbor",
            name=secrets.mask_text(found.folder.name),
            source_id=found.source_id,
            planned=found.planned,
            files=self._keep(found.own_files(), secrets),
            trials=tuple(
                _receipt(trial, self._keep(trial_files(folder), secrets), secrets)
                for folder, trial in found.trials.items()
            ),
        )

    def _keep(self, listing: Listing, secrets: JobSecrets) -> KeptFiles:
        self.done.left_out += listing.left_out
        try:
            originals = digest({name: hash_file(path)[0] for name, path in listing.files.items()})
            if originals not in self._kept:
                files = {
                    secrets.mask_text(name): self._file(path, secrets) for name, path in listing.files.items()
                }
                self._kept[originals] = KeptFiles(self._store.put(Tree(files)), originals)
        except FileNotFoundError as error:
            message = f"{error.filename} was removed while it was being read"
            raise BadInput("file", message, "Harbor may be retrying that trial; import again") from error
        return self._kept[originals]

    def _file(self, path: Path, secrets: JobSecrets) -> File:
        original = path.read_bytes()
        data = secrets.mask(original)
        if data != original:
            self.done.masked.append(path)
        return File(
            self._store.put_bytes(data), "executable" if os.access(path, os.X_OK) else "file", len(data)
        )


def _receipt(trial: HarborTrial, files: KeptFiles, secrets: JobSecrets) -> ImportedTrial:
    mask = secrets.mask_text
    rewards = trial.rewards and {
        mask(name): value if isinstance(value, int | float | None) else mask(str(value))
        for name, value in trial.rewards.items()
    }
    return ImportedTrial(
        name=mask(trial.name),
        task=mask(trial.task),
        outcome=trial.outcome,
        reason=trial.reason and mask(trial.reason),
        reward=trial.reward,
        rewards=encode(rewards).decode(),
        usage=trial.usage,
        agent=trial.agent and mask(trial.agent),
        model=trial.model and mask(trial.model),
        task_digest=trial.task_digest,
        files=files,
    )
