"""What a proposer is shown, what it may use, and what it hands back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pathspec import GitIgnoreSpec

from rsistore.records.settings import HarnessSettings, ProposerSettings
from rsistore.records.snapshots import Tree
from rsistore.records.trajectories import Trajectory
from rsistore.sandboxes.base import Exit

if TYPE_CHECKING:
    from rsistore.gateway.session import Reply

HYPOTHESIS_FILE = "hypothesis.md"
REPORTS_FOLDER = "reports"
PROSE = (".md", ".txt")


class TrainTrial(NamedTuple):
    """One train trial. `reward` is None if it left nothing to grade."""

    task: str
    input: str
    target: Sequence[str]  # the accepted answers
    output: str
    reward: float | None
    ending: str
    feedback: str
    stderr: str
    seconds: float
    trajectory: Callable[[], Trajectory]

    @property
    def failed(self) -> bool:
        return self.reward != 1


class SelectionRecord(NamedTuple):
    """What only a protocol with open selection shows of an earlier candidate."""

    score: float  # on validation
    context: int
    lessons: Sequence[TrainTrial]
    check_out: Callable[[Path], None]


class EarlierEdit(NamedTuple):
    """An earlier edit. `note` says why it was never compared, and holds nothing of validation."""

    commit: str
    verdict: str
    hypothesis: str = ""
    diff: str = ""
    note: str = ""
    train_score: float | None = None
    selection: SelectionRecord | None = None


class Draft(NamedTuple):
    """The place for one candidate. `harness` starts as a copy of the incumbent."""

    folder: Path

    @property
    def harness(self) -> Path:
        return self.folder / "harness"

    @property
    def hypothesis(self) -> Path:
        return self.folder / HYPOTHESIS_FILE


@dataclass(frozen=True)
class ProposerView:
    """All that a proposer may know in one round."""

    folder: Path
    drafts: Sequence[Draft]
    round: int
    seed: int
    incumbent: Tree
    editable: Sequence[str]  # gitignore patterns
    room: int  # the bytes by which the harness may still grow
    program: str  # the user's instructions
    lessons: Sequence[TrainTrial]
    attempts: Sequence[EarlierEdit]  # oldest first
    used: frozenset[str]  # the `sources` of this campaign's earlier proposals
    # Given train tasks and a folder for each, it lays out those of their workspaces that may be shown.
    write_workspaces: Callable[[Mapping[str, Path]], None] = lambda folders: None

    def may_edit(self, path: str) -> bool:
        return self._patterns.match_file(path)

    @cached_property
    def _patterns(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.editable)


class ProposerTools(Protocol):
    """Each draws on the campaign's budget, and raises Stopped when the loop must end."""

    def complete(self, prompt: str) -> "Reply":
        """Ask the proposer's model."""

    def execute(self, run: str, folder: Path, stdin: str, env: Mapping[str, str]) -> Exit:
        """Run a shell command in the proposer's sandbox."""

    def evaluate(self, draft: Draft, tasks: Sequence[str]) -> Sequence[TrainTrial]:
        """Run a draft, as it is now, on train tasks. Raises Inadmissible if it may not run."""

    def stop(self) -> None:
        """End a command that another thread is running."""


class ProposerReply(NamedTuple):
    """What is kept of a call on a proposer. With a `failure`, its drafts are ignored."""

    prompt: str | None = None
    reply: str | None = None
    failure: str | None = None
    sources: Sequence[str] = ()  # the supplied edits that it used up
    problems: Sequence[str] = ()  # why it left a draft as it was


class Inadmissible(Exception):
    """A draft may not run. The message is safe to show to a proposer."""


class Exhausted(Exception):
    """The proposer has nothing more to offer."""


class ProposerContext(NamedTuple):
    """What a proposer's class is given when a loop starts."""

    settings: ProposerSettings
    harness: HarnessSettings
    root: Path  # the experiment's folder
    prose_only: bool  # the sandbox confines nothing, so the proposer may write no code


class Proposer:
    """Suggests edits, one round at a time."""

    name = ""  # in the record of a round; by default, the name in rsis.toml
    learns = True  # whether it reads train trials, which are run only if it does
    needs_model = False
    writes_code = True  # whether its edits may hold code that the user has not seen

    def __init__(self, context: ProposerContext) -> None:
        self.context = context

    def propose(self, view: ProposerView, tools: ProposerTools) -> ProposerReply | None:
        """Edit the view's drafts. One that is left as it was is no candidate."""
        raise NotImplementedError
