"""Finding Harbor's jobs and trials below a folder, and the files of each that are kept."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.tasks.harbor_results import HarborTrial, read_object, read_trial
from rsistore.tasks.lenient import Json, at, count_at, text_at

_JOB_FILES = ("config.json", "job.log", "lock.json", "result.json")
_NOT_SEARCHED = {".git", ".rsis", ".rsis-home", ".venv", "__pycache__", "node_modules"}
# A tree may hold neither of the first two. Codex and Claude Code keep their logins in the others.
_NEVER_KEPT = {".git", ".rsis", "auth.json", ".credentials.json"}


@dataclass
class Listing:
    """The files to keep, by their path in the folder, and the paths that are left out."""

    files: dict[str, Path] = field(default_factory=dict)
    left_out: list[Path] = field(default_factory=list)

    def add(self, root: Path, path: Path) -> None:
        name = path.relative_to(root).as_posix()
        plain = _allowed(path) and os.access(path, os.R_OK) and path.is_file()
        if plain and path.stat().st_size <= limits.RECORD_BYTES:
            self.files[name] = path
        else:
            self.left_out.append(path)
        if len(self.files) > limits.ATTACHED_FILES:
            message = f"{root} has more than {limits.ATTACHED_FILES:,} files"
            raise BadInput("limit", message, "move what is not evidence out of that trial's folder")


@dataclass(frozen=True)
class FoundJob:
    """A folder of trials. A trial that is imported by itself is a job of one."""

    folder: Path
    trials: dict[Path, HarborTrial]
    result: Json

    @property
    def source_id(self) -> str | None:
        ids = (trial.job_id for trial in self.trials.values() if trial.job_id)
        return text_at(self.result, "id") or next(ids, None)

    @property
    def planned(self) -> int | None:
        return count_at(self.result, "n_total_trials")

    def own_files(self) -> Listing:
        listing = Listing()
        if self.result or _has_job_config(self.folder):
            for name in _JOB_FILES:
                if os.path.lexists(self.folder / name):
                    listing.add(self.folder, self.folder / name)
        return listing

    def configs(self) -> list[Json]:
        folders = [self.folder, *self.trials]
        saved = [read_object(folder / name) for folder in folders for name in ("config.json", "lock.json")]
        return saved + [at(read_object(folder / "result.json"), "config") for folder in self.trials]


def find_jobs(top: Path) -> tuple[list[FoundJob], list[Path]]:
    """The jobs in path order, and the folders that could not be read. Links are not followed."""
    if not top.is_dir():
        raise BadInput("file", f"{top} is not a folder", "give a Harbor job's folder, or any folder above it")
    root = top.resolve()
    if trial := read_trial(root):
        return [FoundJob(root, {root: trial}, {})], []
    jobs: list[FoundJob] = []
    unreadable: list[OSError] = []
    for parent, children, _ in os.walk(root, onerror=unreadable.append):
        folder = Path(parent)
        paths = [folder / name for name in sorted(children) if name not in _NOT_SEARCHED]
        trials = {path: trial for path in paths if not os.path.islink(path) and (trial := read_trial(path))}
        children[:] = [path.name for path in paths if path not in trials]
        result = read_object(folder / "result.json")
        result = result if "n_total_trials" in result else {}
        if trials or result:
            jobs.append(FoundJob(folder, trials, result))
    if not jobs:
        cause = f"{unreadable[0].filename} cannot be read" if unreadable else "it has no trial's result.json"
        hint = "give the folder that `harbor run` wrote, by default jobs/; unpack an archive first"
        raise BadInput("empty", f"no Harbor job was found in {top}: {cause}", hint)
    return jobs, [Path(error.filename) for error in unreadable]


def trial_files(root: Path) -> Listing:
    """A container wrote some of these, so links that lead nowhere and files that root owns are common."""
    listing = Listing()
    for parent, children, names in os.walk(root, onerror=lambda e: listing.left_out.append(Path(e.filename))):
        refused = [name for name in children if not _allowed(Path(parent, name))]
        children[:] = sorted(set(children).difference(refused))
        for name in sorted(names + refused):
            listing.add(root, Path(parent, name))
    return listing


def _has_job_config(folder: Path) -> bool:
    return bool(read_object(folder / "config.json").keys() & {"job_name", "jobs_dir", "agents"})


def _allowed(path: Path) -> bool:
    name = path.name
    is_utf8 = name.encode(errors="replace").decode() == name
    return is_utf8 and name not in _NEVER_KEPT and not name.startswith(".env") and not os.path.islink(path)
