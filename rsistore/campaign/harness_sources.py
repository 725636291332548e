"""The files of a harness that is named by a folder or a Git revision."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rsistore.config.keys import CONFIG_FILE, Config
from rsistore.errors import BadInput
from rsistore.experiment.handle import Experiment
from rsistore.experiment.harness_files import find_harness, harness_selection
from rsistore.ledger.reader import History
from rsistore.store.folders import Found

_FORMS = "give a folder, a Git revision such as `main`, or a folder in one such as `main:agent`"


class HarnessSource(NamedTuple):
    """`folder` holds the files. `mirrors` is the work folder of which it is another version."""

    name: str
    folder: Path
    mirrors: Path
    git_revision: str | None = None


def harness_source(name: str, cwd: Path, scratch: Path, environ: Mapping[str, str]) -> HarnessSource:
    """A revision is written below `scratch`. Its paths start at `cwd`, as a folder's do."""
    rev, _, path = name.partition(":")
    commit = _git(cwd, environ, "rev-parse", "--verify", "-q", "--end-of-options", f"{rev}^{{commit}}")
    if name and (cwd / name).is_dir():
        if commit:
            hint = f"write `./{name}` for the folder, or `{name}:.` for the revision"
            raise BadInput("usage", f"{name} is both a folder and a Git revision", hint)
        return folder_source(cwd / name, name)
    if not commit:
        what = "a file, and a harness is a folder" if (cwd / name).is_file() else "no folder or Git revision"
        raise BadInput("revision", f"{name!r} is {what}", _FORMS)
    tree = _git(cwd, environ, "rev-parse", "--verify", "-q", f"{commit}:./{os.path.normpath(path)}")
    top = Path(_git(cwd, environ, "rev-parse", "--show-toplevel") or cwd)
    # An index of its own leaves the user's alone, and unlike `git archive` it drops and rewrites nothing.
    apart = {**environ, "GIT_INDEX_FILE": str(scratch / "index")}
    (folder := scratch / "files").mkdir(parents=True)
    if not tree or _git(top, apart, "read-tree", "--no-sparse-checkout", tree) is None:
        raise BadInput("revision", f"{rev} has no folder {path or cwd.name}", _FORMS)
    if _git(top, apart, "checkout-index", "--all", f"--prefix={folder}/") is None:
        raise BadInput("revision", f"Git cannot check out {name}", "fetch it whole, or give it as a folder")
    return HarnessSource(name, folder.resolve(), (cwd / path).resolve(), commit)


def folder_source(folder: Path, name: str) -> HarnessSource:
    if not folder.is_dir():
        raise BadInput("file", f"the harness folder {name} does not exist", "check its path")
    return HarnessSource(name, folder.resolve(), folder.resolve())


def files_of(
    sources: list[HarnessSource],
    experiment: Experiment,
    config: Config,
    *also_private: Path,
    history: History | None = None,
    first_release: bool = False,
) -> list[dict[str, Found]]:
    """A private file that lies in one of them, such as the tasks, is left out of them all."""
    private = {*experiment.private_paths(config), *also_private}
    inside = {Path(CONFIG_FILE)} | {
        path.relative_to(one.mirrors) for one in sources for path in private if one.mirrors in path.parents
    }
    found = []
    for one in sources:
        omit = private | {one.folder / path for path in inside}
        selection = harness_selection(one.folder, one.folder, config, omit, experiment.task_files(config))
        if one.git_revision:  # what Git tracks, it does not ignore
            selection = replace(selection, gitignore_from=None, asks_git=False)
        if not (files := find_harness(one.folder, replace(selection, first_release=first_release), history)):
            raise BadInput("file", f"the harness {one.name} has no files", "check its path, and .gitignore")
        found.append(files)
    return found


def _git(cwd: Path, environ: Mapping[str, str], *arguments: str) -> str | None:
    """What it prints, or None if it fails or is not installed."""
    try:
        ended = subprocess.run(["git", *arguments], cwd=cwd, env=environ, capture_output=True, text=True)
    except FileNotFoundError:
        return None
    return None if ended.returncode else ended.stdout.strip()
