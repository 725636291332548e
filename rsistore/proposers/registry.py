"""From `[proposer]` to a proposer, if it is safe to let it run."""

from pathlib import Path

from pathspec import GitIgnoreSpec

from rsistore.config.extensions import PROPOSERS, Extension
from rsistore.errors import BadInput
from rsistore.proposers.base import (
    Exhausted,
    Inadmissible,
    Proposer,
    ProposerContext,
    ProposerReply,
    ProposerTools,
    ProposerView,
)
from rsistore.proposers.texts import is_prose
from rsistore.records.settings import HarnessSettings, ProposerSettings
from rsistore.records.snapshots import Tree
from rsistore.sandboxes.registry import confines

_WAY_OUT = (
    'set `harness.sandbox` to "bwrap" or "docker", or accept the risk with `proposer.unconfined = true`'
)


def proposer_of(settings: ProposerSettings, harness: HarnessSettings, tree: Tree, root: Path) -> Proposer:
    extension = PROPOSERS.load(settings.kind, settings.plugin)
    exposed = not (settings.unconfined or confines(harness))
    if exposed and getattr(extension.target, "writes_code", True):
        _refuse_code(settings, harness, tree)
    proposer: Proposer = extension(ProposerContext(settings, harness, root, exposed))
    return proposer if extension.is_built_in else _PluginProposer(extension, proposer)


class _PluginProposer(Proposer):
    """An exception in a package's proposer ends the loop with an error, and uses up no round."""

    def __init__(self, extension: Extension, inner: Proposer) -> None:
        self._extension, self._inner = extension, inner
        with extension.failures_named():
            self.learns, self.needs_model = inner.learns, inner.needs_model

    def propose(self, view: ProposerView, tools: ProposerTools) -> ProposerReply | None:
        with self._extension.failures_named():
            try:
                return self._inner.propose(view, tools)
            except Inadmissible as refusal:
                return ProposerReply(failure=str(refusal))
            except Exhausted:
                pass
        raise Exhausted


def _refuse_code(settings: ProposerSettings, harness: HarnessSettings, tree: Tree) -> None:
    """Code that nobody has read could open the task files and the signing key."""
    risk = f"in the `{harness.sandbox}` sandbox, where it could read the sealed tasks and your key"
    if settings.kind == "command":
        raise BadInput("unconfined", f"the proposer is a command, and would run {risk}", _WAY_OUT)
    editable = GitIgnoreSpec.from_lines(harness.editable).match_files(tree.files)
    if code := [path for path in editable if not is_prose(str(path))]:
        hint = f"limit `harness.editable` to .md and .txt files, {_WAY_OUT}"
        raise BadInput("unconfined", f"the proposer may edit {code[0]}, which would run {risk}", hint)
