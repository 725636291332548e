"""`rsis import NAME PATH`: storing what an importer found, with every secret masked."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import UnsetType
from msgspec.structs import replace

from rsistore.config.extensions import IMPORTERS
from rsistore.config.tables import Use
from rsistore.errors import BadInput
from rsistore.exchange.importers.base import FoundJob, FoundTrial
from rsistore.exchange.importers.secrets import JobSecrets
from rsistore.ledger.writer import Ledger, writing
from rsistore.records.base import digest, encode, scaled
from rsistore.records.events import Imported
from rsistore.records.imports import ImportedJob, ImportedTrial, KeptFiles
from rsistore.records.settings import Plugin
from rsistore.records.snapshots import File, Tree
from rsistore.store.files import hash_file


@dataclass
class Import:
    """Every job that was found, by id, whether or not the store had it already."""

    jobs: dict[str, ImportedJob] = field(default_factory=dict)
    new_jobs: int = 0
    new_trials: int = 0
    masked: list[Path] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)


def import_jobs(choice: Use, path: Path, store: Path, home: Path, environment: Mapping[str, str]) -> Import:
    """Import what is new at `path`. The credentials in `environment` are masked wherever they occur."""
    plugin = IMPORTERS.pin(choice.use, choice.settings)
    importer = IMPORTERS.load(choice.use, plugin)
    with importer.failures_named():
        found = list(importer(path))
    with writing(store, home, create=True) as ledger, importer.failures_named():
        writer = _JobWriter(ledger, environment, Import())
        writer.add(found, choice.use, plugin)
        return writer.done


class _JobWriter:
    def __init__(self, ledger: Ledger, environment: Mapping[str, str], done: Import) -> None:
        self.done = done
        self._ledger, self._store, self._environment = ledger, ledger.store, environment
        earlier = [self._store.get(job_id, ImportedJob) for job_id in ledger.state.imported_jobs()]
        self._trials = {trial for job in earlier for trial in job.trials}
        # Files seen before are not masked afresh: a key that the first import knew may be unknown now.
        kept = [job.files for job in earlier] + [trial.files for trial in self._trials]
        self._kept = {files.originals: files for files in kept}

    def add(self, found: Sequence[FoundJob], source: str, plugin: Plugin | UnsetType) -> None:
        # All are read before any is recorded, so that a refusal leaves nothing written.
        for job in (self._job(one, source, plugin) for one in found):
            msgspec.json.decode(encode(job), type=ImportedJob)  # what cannot be read back is not stored
            self.done.jobs[self._store.put(job)] = job
        for job_id, job in self.done.jobs.items():
            if self._ledger.state.imports.get(job_id) is None:
                self._ledger.append(Imported(job_id))
                self.done.new_jobs += 1
                self.done.new_trials += len(set(job.trials) - self._trials)
                self._trials.update(job.trials)

    def _job(self, found: FoundJob, source: str, plugin: Plugin | UnsetType) -> ImportedJob:
        self.done.left_out += found.left_out
        names = {name for trial in found.trials for name in (trial.task, trial.agent, trial.model)}
        public = "\n".join(name for name in (found.name, *names) if name)
        secrets = JobSecrets(found.configs, self._environment, public)
        return ImportedJob(
            source=source,
            name=secrets.mask_text(found.name),
            source_id=found.source_id,
            planned=found.planned,
            files=self._keep(found.files, secrets),
            trials=tuple(
                _receipt(trial, self._keep(trial.files, secrets), secrets) for trial in found.trials
            ),
            plugin=plugin and replace(plugin, settings=secrets.mask_text(plugin.settings)),
        )

    def _keep(self, paths: Mapping[str, Path], secrets: JobSecrets) -> KeptFiles:
        try:
            originals = digest({name: hash_file(path)[0] for name, path in paths.items()})
            if originals not in self._kept:
                files = {secrets.mask_text(name): self._file(path, secrets) for name, path in paths.items()}
                if unsafe := Tree(files).unsafe_paths():
                    raise ValueError(f"{unsafe[0]!r} cannot name a file")
                self._kept[originals] = KeptFiles(self._store.put(Tree(files)), originals)
        except FileNotFoundError as error:
            message = f"{error.filename} was removed while it was being read"
            raise BadInput("file", message, "the tool may be retrying that trial; import again") from error
        return self._kept[originals]

    def _file(self, path: Path, secrets: JobSecrets) -> File:
        original = path.read_bytes()
        data = secrets.mask(original)
        if data != original:
            self.done.masked.append(path)
        return File(
            self._store.put_bytes(data), "executable" if os.access(path, os.X_OK) else "file", len(data)
        )


def _receipt(trial: FoundTrial, files: KeptFiles, secrets: JobSecrets) -> ImportedTrial:
    mask = secrets.mask_text
    rewards = trial.rewards and {
        mask(name): value if isinstance(value, int | float | None) else mask(str(value))
        for name, value in trial.rewards.items()
    }
    return ImportedTrial(
        name=mask(trial.name or trial.task),
        task=mask(trial.task),
        outcome=trial.outcome or ("unscored" if trial.reward is None else "scored"),
        reason=trial.reason and mask(trial.reason),
        reward=None if trial.reward is None else scaled(trial.reward),
        rewards=encode(rewards).decode(),
        usage=trial.usage,
        agent=trial.agent and mask(trial.agent),
        model=trial.model and mask(trial.model),
        task_digest=trial.task_digest,
        files=files,
    )
