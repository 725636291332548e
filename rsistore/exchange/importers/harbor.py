"""The importer of Harbor's jobs: finding them below a folder, and the files of each that are kept."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.exchange.importers.base import FoundJob, FoundTrial
from rsistore.records.base import ONE
from rsistore.records.lenient import Json, at, count_at, text_at
from rsistore.records.trials import Fault
from rsistore.tasks.harbor_logs import NO_TOOLS, could_not_download
from rsistore.tasks.harbor_results import HarborTrial, read_object, read_trial

_JOB_FILES = ("config.json", "job.log", "lock.json", "result.json")
_NOT_SEARCHED = {".git", ".rsis", ".rsis-home", ".venv", "__pycache__", "node_modules"}
# A tree may hold neither of the first two. Codex and Claude Code keep their logins in the others.
_NEVER_KEPT = {".git", ".rsis", "auth.json", ".credentials.json"}


@dataclass
class _Listing:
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


def read_jobs(top: Path) -> list[FoundJob]:
    """The jobs in path order. A trial by itself is a job of one. Links are not followed."""
    if not top.is_dir():
        raise BadInput("file", f"{top} is not a folder", "give a Harbor job's folder, or any folder above it")
    root = top.resolve()
    if trial := read_trial(root):
        return [_job(root, {root: trial}, {})]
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
            jobs.append(_job(folder, trials, result))
    if not jobs:
        cause = f"{unreadable[0].filename} cannot be read" if unreadable else "it has no trial's result.json"
        hint = "give the folder that `harbor run` wrote, by default jobs/; unpack an archive first"
        raise BadInput("empty", f"no Harbor job was found in {top}: {cause}", hint)
    missed = [*jobs[0].left_out, *(Path(error.filename) for error in unreadable)]
    return [replace(jobs[0], left_out=missed), *jobs[1:]]


def _job(folder: Path, trials: dict[Path, HarborTrial], result: Json) -> FoundJob:
    own, listings = _Listing(), {path: _trial_files(path) for path in trials}
    for name in _JOB_FILES if result or _has_job_config(folder) else ():
        if os.path.lexists(folder / name):
            own.add(folder, folder / name)
    configs = [
        read_object(path / name) for path in (folder, *trials) for name in ("config.json", "lock.json")
    ]
    return FoundJob(
        name=folder.name,
        trials=[_trial(_checked_for_outage(trial, path), listings[path]) for path, trial in trials.items()],
        source_id=text_at(result, "id") or next(filter(None, (one.job_id for one in trials.values())), None),
        planned=count_at(result, "n_total_trials"),
        files=own.files,
        left_out=[path for listing in (own, *listings.values()) for path in listing.left_out],
        configs=configs + [at(read_object(path / "result.json"), "config") for path in trials],
    )


def _checked_for_outage(trial: HarborTrial, folder: Path) -> HarborTrial:
    """Harbor takes a 0 from tests that never started for the agent's score."""
    logs = folder / "verifier"
    with suppress(OSError):
        if trial.reward == 0 and not logs.is_symlink() and could_not_download(logs):
            return replace(trial, reward=None, fault=Fault("verifier", NO_TOOLS))
    return trial


def _trial(trial: HarborTrial, listing: _Listing) -> FoundTrial:
    same = ("name", "outcome", "reason", "rewards", "usage", "agent", "model", "task_digest")
    reward = None if trial.reward is None else trial.reward / ONE
    return FoundTrial(trial.task, reward, files=listing.files, **{key: getattr(trial, key) for key in same})


def _trial_files(root: Path) -> _Listing:
    """A container wrote some of these, so links that lead nowhere and files that root owns are common."""
    listing = _Listing()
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
