"""The types for a package that adds a verifier, reader, sandbox, proposer or importer.

docs/reference/plugins.md has an example of each. The names in `__all__` are public.
"""

from rsistore.exchange.importers.base import FoundJob, FoundTrial
from rsistore.proposers.base import (
    Exhausted,
    Proposer,
    ProposerContext,
    ProposerReply,
    ProposerTools,
    ProposerView,
)
from rsistore.records.trials import Isolation
from rsistore.sandboxes.base import Command, Exit, Sandbox, SandboxContext
from rsistore.sandboxes.process import ProcessSandbox

__all__ = [
    "Command",
    "Exhausted",
    "Exit",
    "FoundJob",
    "FoundTrial",
    "Isolation",
    "ProcessSandbox",
    "Proposer",
    "ProposerContext",
    "ProposerReply",
    "ProposerTools",
    "ProposerView",
    "Sandbox",
    "SandboxContext",
]
