"""Edits that the user supplied, tried in the order of their names."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path, PurePosixPath

from rsistore.errors import BadInput, last_line
from rsistore.proposers.base import (
    HYPOTHESIS_FILE,
    Draft,
    Exhausted,
    Proposer,
    ProposerContext,
    ProposerReply,
    ProposerTools,
    ProposerView,
)
from rsistore.records.settings import EDITS_FOLDER
from rsistore.records.snapshots import File, Tree
from rsistore.store.folders import Selection, find_files

_PATCHES = (".patch", ".diff")
_NO_EDIT = re.compile(r"\..*|readme\b.*|.*~|__macosx|thumbs\.db|desktop\.ini", re.IGNORECASE)
_FILES = Selection(exclude=[".DS_Store", "._*", "Thumbs.db", "desktop.ini", "*~"], hint="make it smaller")
_HINT = "each edit is a folder of files that replace the harness's, or a .patch file"


class EditsProposer(Proposer):
    """An edit's paths may start in the harness, or above it with `harness.path`."""

    learns = writes_code = False

    def __init__(self, context: ProposerContext) -> None:
        folder = (context.root / (context.settings.path or EDITS_FOLDER)).resolve()
        if not folder.is_dir():
            raise BadInput("file", f"the folder of edits, {folder}, does not exist", _HINT)
        entries = [path for path in folder.iterdir() if not _NO_EDIT.fullmatch(path.name)]
        self._edits, self._harness = sorted(entries, key=_natural_order), PurePosixPath(context.harness.path)
        for edit in self._edits:
            if not (edit.is_dir() or (edit.is_file() and edit.suffix.lower() in _PATCHES)):
                raise BadInput("file", f"{edit} is neither a folder nor a patch", _HINT)

    def propose(self, view: ProposerView, tools: ProposerTools) -> ProposerReply:
        edits = [edit for edit in self._edits if edit.name not in view.used][: len(view.drafts)]
        if not edits:
            raise Exhausted
        problems = []
        for edit, draft in zip(edits, view.drafts, strict=False):
            draft.hypothesis.write_text(edit.name if edit.is_dir() else edit.stem, "utf-8", "replace")
            # Where the harness has a folder of its own name, a path that starts so is one inside it.
            lead = "" if (draft.harness / self._harness).exists() else f"{self._harness}/"
            cause = (
                _overlay(edit, draft, lead, view.incumbent) if edit.is_dir() else _patch(edit, draft, lead)
            )
            if cause:
                problems.append(f"{edit.name} does not apply: {cause}")
        return ProposerReply(sources=[edit.name for edit in edits], problems=problems)


def _natural_order(path: Path) -> str:
    """So that 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name.casefold())


def _overlay(edit: Path, draft: Draft, lead: str, incumbent: Tree) -> str | None:
    files = {name.removeprefix(lead): found for name, found in find_files(edit, _FILES).items()}
    if clashes := Tree(incumbent.files | dict.fromkeys(files, File("0" * 64, "file", 0))).unsafe_paths():
        return f"{clashes[0]} cannot be a file of the harness"
    for name, found in files.items():
        target = draft.hypothesis if name.lower() == HYPOTHESIS_FILE else draft.harness / name
        was_executable = os.access(target, os.X_OK)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        shutil.copy(found.path, target, follow_symlinks=False)
        if was_executable and found.mode == "file":
            target.chmod(0o755)
    return None


def _patch(edit: Path, draft: Draft, lead: str) -> str | None:
    """Git applies all of a patch or none of it."""
    if not shutil.which("git"):
        raise BadInput("file", f"{edit.name} needs Git, which is not on PATH", "install it, or give a folder")
    data = edit.read_bytes()
    text = data.decode(json.detect_encoding(data), "surrogateescape")
    if re.search(r"^@@ .*\r$", text, re.MULTILINE):  # the patch was saved with CRLF, whatever its files have
        text = text.replace("\r\n", "\n")
    from_above = lead and re.search(
        rf'^(?:---|\+\+\+) "?([ab]/(?:\S*?/)??{re.escape(lead)})', text, re.MULTILINE
    )
    strip = [f"-p{from_above[1].count('/')}"] if from_above else []
    applied = subprocess.run(
        ["git", "apply", "--ignore-whitespace", "--whitespace=nowarn", *strip],
        input=(text.removesuffix("\n") + "\n").encode(errors="surrogateescape"),
        cwd=draft.harness,
        env={**os.environ, "GIT_CEILING_DIRECTORIES": str(draft.folder)},  # outside any checkout
        capture_output=True,
    )
    cause = last_line(applied.stderr.decode(errors="replace")).removeprefix("error: ")
    return cause if applied.returncode else None
