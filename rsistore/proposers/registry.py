"""From `[proposer]` to a proposer, if it is safe to let it run."""

from pathlib import Path

from pathspec import GitIgnoreSpec

from rsistore.errors import BadInput
from rsistore.proposers.base import Proposer
from rsistore.proposers.texts import is_prose
from rsistore.records.settings import EDITS_FOLDER, HarnessSettings, ProposerSettings
from rsistore.records.snapshots import Tree

MODEL_KINDS = ("llm", "gepa")

_CONFINING = ("bwrap", "docker")
_WAY_OUT = (
    'set `harness.sandbox` to "bwrap" or "docker", or accept the risk with `proposer.unconfined = true`'
)


def proposer_of(settings: ProposerSettings, harness: HarnessSettings, tree: Tree, root: Path) -> Proposer:
    exposed = harness.sandbox not in _CONFINING and not settings.unconfined
    if exposed:
        _refuse_code(settings, harness, tree)
    match settings.kind:
        case "llm":
            from rsistore.proposers.llm import ModelProposer

            return ModelProposer(prose_only=exposed)
        case "gepa":
            from rsistore.proposers.gepa import GepaProposer

            return GepaProposer(settings.count)
        case "command":
            from rsistore.proposers.command import CommandProposer

            if settings.evaluations and harness.sandbox == "docker" and not settings.unconfined:
                message = "`proposer.evaluations` needs a view that is shared while the command runs"
                raise BadInput("config", message, 'a container has only a copy; use the "bwrap" sandbox')
            return CommandProposer(settings.run or "", settings.evaluations)
        case "edits":
            from rsistore.proposers.edits import EditsProposer

            return EditsProposer((root / (settings.path or EDITS_FOLDER)).resolve(), harness.path)
        case "examples":
            from rsistore.proposers.examples import ExamplesProposer

            return ExamplesProposer(settings.path, settings.count)


def _refuse_code(settings: ProposerSettings, harness: HarnessSettings, tree: Tree) -> None:
    """Code that nobody has read could open the task files and the signing key."""
    risk = f"in the `{harness.sandbox}` sandbox, where it could read the sealed tasks and your key"
    if settings.kind == "command":
        raise BadInput("unconfined", f"the proposer is a command, and would run {risk}", _WAY_OUT)
    editable = GitIgnoreSpec.from_lines(harness.editable).match_files(tree.files)
    if settings.kind in MODEL_KINDS and (code := [path for path in editable if not is_prose(str(path))]):
        hint = f"limit `harness.editable` to .md and .txt files, {_WAY_OUT}"
        raise BadInput("unconfined", f"the proposer may edit {code[0]}, which would run {risk}", hint)
