"""One call on a proposer. What is recorded is what it left in its drafts, whatever it says of them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from rsistore import limits
from rsistore.campaign import admission, briefing
from rsistore.campaign.revisions import tree_of
from rsistore.campaign.session import Session
from rsistore.campaign.toolbox import Toolbox
from rsistore.config.text import read_text
from rsistore.errors import BadInput
from rsistore.gates.sweep import Sweep
from rsistore.ledger.writer import now_ms
from rsistore.proposers.base import Draft, Inadmissible, Lesson, Notes, Proposer, View
from rsistore.records.base import digest
from rsistore.records.events import Committed, Proposed
from rsistore.records.proposals import Proposal
from rsistore.records.settings import ProposerSettings
from rsistore.records.snapshots import Commit, Tree
from rsistore.records.trials import Isolation
from rsistore.rules import protocol
from rsistore.searches.base import Brief
from rsistore.store.folders import Selection, find_files
from rsistore.store.snapshots import check_out, remove_folder, store_tree

_HYPOTHESIS_BYTES = 8 * limits.KIB
_PROGRAM_BYTES = 256 * limits.KIB


class Consultation:
    """A round's dealings with the proposer."""

    def __init__(self, session: Session, proposer: Proposer, settings: ProposerSettings, parent: str) -> None:
        self._session, self._proposer, self._settings = session, proposer, settings
        self._ledger, self._store = session.ledger, session.ledger.store
        self._campaign = protocol.started(session.ledger.state)
        self._parent, self._round = parent, self._campaign.rounds + 1
        self._tree = self._store.get(self._parent, Commit).tree
        self._tried = {self._tree: self._parent}

    def propose(self, brief: Brief) -> Proposal:
        session = self._session
        program = self._program()
        lessons = self._lessons(brief.evidence or Sweep(limit=self._settings.train_tasks))
        session.experiment.observer.activity(f"round {self._round}: the proposer is at work")
        with _scratch() as folder, closing(Toolbox(session, self._settings, self._tried_commit)) as tools:
            view = self._view(folder, brief.candidates, program, lessons)
            try:
                notes = self._proposer.propose(view, tools)
            finally:
                calls = tools.close()
                session.purse.list_batch()
                session.experiment.observer.progress(None)
            commits, failure = ([], notes.failure) if notes.failure else self._candidates(view.drafts)
        unconfined = Isolation(session.plan.harness.sandbox) if self._settings.unconfined else None
        proposal = Proposal(
            self._campaign.number,
            self._round,
            self._proposer.name,
            self._parent,
            tuple(commits),
            failure=failure and session.secrets.mask_text(failure),
            prompt=self._blob(notes.prompt),
            reply=self._blob(notes.reply),
            trajectory=self._blob(msgspec.json.encode(calls.trajectory).decode() if calls else None),
            usage=calls.usage if calls else None,
            isolation=tools.isolation or unconfined,
            sources=_sources(notes),
        )
        self._ledger.append(Proposed(self._store.put(proposal)))
        return proposal

    def _program(self) -> str:
        path = self._session.experiment.path(self._settings.program)
        if self._settings.program == ProposerSettings().program and not path.exists():
            return ""
        return self._session.secrets.mask_text(read_text(path, _PROGRAM_BYTES))

    def _lessons(self, sweep: Sweep) -> list[Lesson]:
        if not self._proposer.learns:
            return []
        lessons = briefing.lessons(self._session, self._parent, sweep)
        is_new = all(proposal.parent != self._parent for proposal in briefing.proposals(self._ledger))
        if is_new and not any(lesson.failed for lesson in lessons):
            warning = "last_kept has a perfect score on train, so the proposer has no failure to learn from"
            self._session.experiment.observer.warn(warning)
        return lessons

    def _view(self, folder: Path, candidates: int, program: str, lessons: Sequence[Lesson]) -> View:
        plan, incumbent = self._session.plan, tree_of(self._ledger, self._parent)
        several = [folder / "candidates" / str(number + 1) for number in range(candidates)]
        drafts = [Draft(place) for place in (several if candidates > 1 else [folder])]
        for draft in drafts:
            check_out(self._store, incumbent, draft.harness)
        return View(
            folder=folder,
            drafts=drafts,
            round=self._round,
            seed=int(digest(plan.seed, self._campaign.number, "proposal", self._round)[:7], 16),
            incumbent=incumbent,
            editable=plan.harness.editable,
            room=max(0, self._settings.max_growth - admission.growth(self._session, self._parent)),
            program=program,
            lessons=lessons,
            attempts=briefing.attempts(self._ledger),
            used=frozenset(name for earlier in briefing.proposals(self._ledger) for name in earlier.sources),
        )

    def _candidates(self, drafts: Sequence[Draft]) -> tuple[list[str], str | None]:
        """Their commits, or else why there is none."""
        commits, failure = {self._tree: ""}, "the proposer changed nothing"
        for draft in drafts:
            try:
                if (tree := self._snapshot(draft)) not in commits:
                    commits[tree] = self._commit(tree, _hypothesis(draft) or self._describe(tree))
            except Inadmissible as refusal:
                failure = str(refusal)
        return list(commits.values())[1:], None if len(commits) > 1 else failure

    def _tried_commit(self, draft: Draft) -> str:
        if (tree := self._snapshot(draft)) not in self._tried:
            self._tried[tree] = self._commit(tree, f"tried on train by the proposer in round {self._round}")
            self._ledger.append(Committed(self._tried[tree], moves_head=False))
        return self._tried[tree]

    def _snapshot(self, draft: Draft) -> str:
        session = self._session
        # A link here would have us read, outside the sandbox, what the proposer itself cannot.
        if draft.harness.resolve() != draft.harness or not draft.harness.is_dir():
            raise Inadmissible("harness/ is no longer a folder")
        task_files = session.experiment.task_files(session.live.config)
        selection = Selection(frozenset(), session.plan.harness.exclude, draft.harness, task_files)
        try:
            if not (files := find_files(draft.harness, selection)):
                raise Inadmissible("harness/ is empty")
            return store_tree(self._store, files, session.secrets)
        except (BadInput, PermissionError) as error:
            message = error.message if isinstance(error, BadInput) else f"{error.filename} cannot be read"
            raise Inadmissible(message.replace(f"{draft.folder}/", "")) from error

    def _commit(self, tree: str, message: str) -> str:
        return self._store.put(
            Commit(tree, (self._parent,), self._session.secrets.mask_text(message), now_ms())
        )

    def _describe(self, tree: str) -> str:
        first, *others = self._store.get(tree, Tree).changed_paths(tree_of(self._ledger, self._parent))
        return f"edit {first}" + (f" and {len(others)} more" if others else "")

    def _blob(self, text: str | None) -> str | None:
        secrets = self._session.secrets
        return None if text is None else self._store.put_bytes(secrets.mask(text.encode(errors="replace")))


def _sources(notes: Notes) -> tuple[str, ...]:
    return tuple(name.encode(errors="replace").decode() for name in notes.sources)


def _hypothesis(draft: Draft) -> str:
    if draft.hypothesis.is_symlink() or not draft.hypothesis.is_file():
        return ""
    with draft.hypothesis.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_HYPOTHESIS_BYTES).strip().lstrip("# ")


@contextmanager
def _scratch() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="rsis-view-")).resolve()
    try:
        yield folder
    finally:
        remove_folder(folder)
