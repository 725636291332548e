"""Edits that the user supplied, tried in the order of their names."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from rsistore.errors import BadInput
from rsistore.proposers.base import HYPOTHESIS_FILE, Draft, Exhausted, Notes, Tools, View
from rsistore.store.folders import Selection, find_files

_PATCHES = (".patch", ".diff")
_HINT = "each edit is a folder of files that replace the harness's, or a .patch file"


class EditsProposer:
    name = "edits"
    learns = False

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise BadInput("file", f"the folder of edits, {folder}, does not exist", _HINT)
        entries = [path for path in folder.iterdir() if not re.match(r"\.|readme\b", path.name, re.I)]
        self._edits = sorted(entries, key=_natural_order)
        for edit in self._edits:
            if not (edit.is_dir() or edit.suffix.lower() in _PATCHES):
                raise BadInput("file", f"{edit} is neither a folder nor a patch", _HINT)

    def propose(self, view: View, tools: Tools) -> Notes:
        edits = [edit for edit in self._edits if edit.name not in view.used][: len(view.drafts)]
        if not edits:
            raise Exhausted
        failures = []
        for edit, draft in zip(edits, view.drafts, strict=False):
            draft.hypothesis.write_text(edit.name if edit.is_dir() else edit.stem, "utf-8", "replace")
            if edit.is_dir():
                _overlay(edit, draft)
            elif failure := _patch(edit, draft):
                failures.append(failure)
        failure = failures[0] if len(failures) == len(edits) else None
        return Notes(failure=failure, sources=[edit.name for edit in edits])


def _natural_order(path: Path) -> str:
    """So that 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name.casefold())


def _overlay(edit: Path, draft: Draft) -> None:
    for name, found in find_files(edit, Selection(exclude=[".DS_Store"], hint="make it smaller")).items():
        target = draft.hypothesis if name.lower() == HYPOTHESIS_FILE else draft.harness / name
        was_executable = os.access(target, os.X_OK)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        shutil.copy(found.path, target, follow_symlinks=False)
        if was_executable and found.mode == "file":
            target.chmod(0o755)


def _patch(edit: Path, draft: Draft) -> str | None:
    """Git applies all of a patch or none of it."""
    outside_any_checkout = {**os.environ, "GIT_CEILING_DIRECTORIES": str(draft.folder)}
    applied = subprocess.run(
        ["git", "apply", "--ignore-whitespace", "--whitespace=nowarn", edit],
        cwd=draft.harness,
        env=outside_any_checkout,
        capture_output=True,
        errors="replace",
    )
    cause = applied.stderr.strip().rpartition("\n")[2].removeprefix("error: ")
    return f"{edit.name} does not apply: {cause}" if applied.returncode else None
