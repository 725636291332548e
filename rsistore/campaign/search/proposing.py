"""One call on a proposer. What is recorded is what it left in its drafts, whatever it says of them."""

import json
import os
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rsistore import limits
from rsistore.campaign.execution.session import Session
from rsistore.campaign.search import admission, briefing
from rsistore.campaign.search.earlier_rounds import EarlierRounds
from rsistore.campaign.search.learning import learned
from rsistore.campaign.search.prechecks import precheck
from rsistore.campaign.search.proposer_tools import SessionTools, blame_outage
from rsistore.errors import BadInput
from rsistore.gates.sweep import Sweep
from rsistore.ledger.revisions import tree_of
from rsistore.ledger.writer import now_ms
from rsistore.proposers.base import (
    REPORTS_FOLDER,
    Draft,
    EarlierEdit,
    Inadmissible,
    Proposer,
    ProposerReply,
    ProposerView,
    TrainTrial,
)
from rsistore.proposers.digests import cut
from rsistore.records.base import digest
from rsistore.records.events import Committed, Proposed
from rsistore.records.proposals import Proposal
from rsistore.records.settings import ProposerSettings
from rsistore.records.snapshots import Commit, Tree
from rsistore.records.trials import Isolation
from rsistore.rules import protocol
from rsistore.searches.base import ProposalRequest
from rsistore.store.folders import Selection, find_files
from rsistore.store.scratch import scratch_folder
from rsistore.store.snapshots import check_out, store_tree

_HYPOTHESIS_CHARACTERS = 8_000
_HYPOTHESIS_BYTES = limits.MIB
_REPORTS_BYTES = 16 * limits.MIB


class ProposerCall:
    """Shows the proposer its view, and stores the candidates that it leaves."""

    def __init__(
        self,
        session: Session,
        proposer: Proposer,
        settings: ProposerSettings,
        parent: str,
        earlier: EarlierRounds,
    ) -> None:
        self._earlier = earlier
        self._session, self._proposer, self._settings = session, proposer, settings
        self._ledger, self._store = session.ledger, session.ledger.store
        self._campaign = protocol.started(session.ledger.state)
        self._parent, self._round = parent, self._campaign.rounds + 1
        self._tree = self._store.get(self._parent, Commit).tree
        self._tried = {self._tree: self._parent}

    def propose(self, program: str, brief: ProposalRequest) -> Proposal:
        session = self._session
        program = "\n\n".join(filter(None, [program, brief.rules]))
        sweep = brief.evidence or Sweep(limit=self._settings.train_tasks)
        lessons, attempts = self._lessons(sweep), self._earlier.attempts()
        if brief.shows_selection and self._proposer.learns:
            attempts = briefing.shows_selection(session, self._earlier, sweep)
        session.experiment.observer.activity(f"round {self._round}: the proposer is at work")
        with (
            scratch_folder("rsis-view-") as scratch,
            closing(SessionTools(session, self._settings, self._tried_commit)) as tools,
        ):
            folder = scratch.resolve()
            view = self._view(folder, brief.candidates, program, lessons, attempts)
            try:
                notes = self._proposer.propose(view, tools) or ProposerReply()
            finally:
                calls = tools.close()
                session.receipts.list_batch()
                session.experiment.observer.progress(None)
            commits, failure = ([], notes.failure) if notes.failure else self._candidates(view.drafts, notes)
            if calls and not commits:
                blame_outage(calls)
            reports = self._reports(folder / REPORTS_FOLDER)
        unconfined = Isolation(session.plan.harness.sandbox) if self._settings.unconfined else None
        proposal = Proposal(
            self._campaign.number,
            self._round,
            self._proposer.name or self._settings.kind,
            self._parent,
            tuple(commits),
            failure=failure and session.secrets.mask_text(failure),
            prompt=self._blob(notes.prompt),
            reply=self._blob(notes.reply),
            trajectory=self._blob(msgspec.json.encode(calls.trajectory).decode() if calls else None),
            usage=calls.usage if calls else None,
            isolation=tools.isolation or unconfined,
            sources=_sources(notes),
            reports=reports,
        )
        self._ledger.append(Proposed(self._store.put(proposal)))
        return proposal

    def _lessons(self, sweep: Sweep) -> list[TrainTrial]:
        if not self._proposer.learns:
            return []
        lessons = briefing.lessons(self._session, self._parent, sweep)
        is_new = all(proposal.parent != self._parent for proposal in self._earlier.proposals())
        if is_new and not any(lesson.failed for lesson in lessons):
            warning = "last_kept has a perfect score on train, so the proposer has no failure to learn from"
            self._session.experiment.observer.warn(warning)
        return lessons

    def _view(
        self,
        folder: Path,
        candidates: int,
        program: str,
        lessons: Sequence[TrainTrial],
        attempts: Sequence[EarlierEdit],
    ) -> ProposerView:
        plan, incumbent = self._session.plan, tree_of(self._ledger, self._parent)
        several = [folder / "candidates" / str(number + 1) for number in range(candidates)]
        drafts = [Draft(place) for place in (several if candidates > 1 else [folder])]
        for draft in drafts:
            check_out(self._store, incumbent, draft.harness)
        earlier = self._earlier.proposals()
        if reports := next((proposal.reports for proposal in reversed(earlier) if proposal.reports), None):
            notes = self._store.get(reports, Tree)
            kept = [path for path, file in notes.files.items() if not self._store.absence(file.blob)]
            check_out(self._store, notes, folder / REPORTS_FOLDER, kept)
        return ProposerView(
            folder=folder,
            drafts=drafts,
            round=self._round,
            seed=int(digest(plan.seed, self._campaign.number, "proposal", self._round)[:7], 16),
            incumbent=incumbent,
            editable=plan.harness.editable,
            room=max(0, self._settings.max_growth - admission.growth(self._session, self._parent)),
            program=program,
            lessons=lessons,
            attempts=attempts,
            used=frozenset(name for proposal in earlier for name in proposal.sources),
            write_workspaces=partial(briefing.write_workspaces, self._session),
        )

    def _candidates(self, drafts: Sequence[Draft], notes: ProposerReply) -> tuple[list[str], str | None]:
        """Their commits, or else why there is none."""
        commits: dict[str, str] = {}
        problems = list(notes.problems)
        for draft in drafts:
            try:
                if (tree := self._snapshot(draft)) not in (self._tree, *commits):
                    commits[tree] = self._candidate(tree, _hypothesis(draft) or self._describe(tree))
            except Inadmissible as refusal:
                problems.append(str(refusal))
        if not commits:
            return [], "; ".join(dict.fromkeys(problems)) or "the proposer changed nothing"
        for problem in map(self._session.secrets.mask_text, problems):
            self._session.experiment.observer.warn(f"round {self._round} has a candidate fewer: {problem}")
        return list(commits.values()), None

    def _candidate(self, tree: str, message: str) -> str:
        """An edit that admission will turn away must not run, so it does not learn."""
        commit, settings = self._commit(tree, message), self._settings
        if not settings.learn or admission.screen(self._session, commit, settings):
            return commit
        return self._commit(learned(self._session, tree, settings), message)

    def _reports(self, folder: Path) -> str | None:
        if folder.is_symlink() or not folder.is_dir():
            return None
        try:
            files = find_files(folder, Selection(max_bytes=_REPORTS_BYTES, skip_links=True))
            return store_tree(self._store, files, self._session.secrets) if files else None
        except (BadInput, PermissionError):
            warning = "the proposer's reports/ were not kept: they are too large, unreadable or hold a key"
            self._session.experiment.observer.warn(warning)
            return None

    def _tried_commit(self, draft: Draft) -> str:
        session, settings = self._session, replace(self._settings, check=None, smoke=False)
        if (tree := self._snapshot(draft)) not in self._tried:
            commit = self._candidate(tree, f"tried on train by the proposer in round {self._round}")
            self._ledger.append(Committed(commit, moves_head=False))
            if rejection := admission.screen(session, commit, settings) or precheck(
                session, commit, settings
            ):
                raise Inadmissible(rejection.for_proposer or "the edit may not run")
            self._tried[tree] = commit
        return self._tried[tree]

    def _snapshot(self, draft: Draft) -> str:
        session = self._session
        # A link here would have us read, outside the sandbox, what the proposer itself cannot.
        if draft.harness.resolve() != draft.harness or not draft.harness.is_dir():
            raise Inadmissible("harness/ is no longer a folder")
        task_files = session.experiment.task_files(session.live.config)
        exclude, tracked = session.plan.harness.exclude, tree_of(self._ledger, self._parent).files
        selection = Selection(frozenset(), exclude, draft.harness, task_files, tracked=tracked)
        try:
            if not (files := find_files(draft.harness, selection)):
                raise Inadmissible("harness/ is empty")
            return store_tree(self._store, files, session.secrets)
        except (BadInput, PermissionError) as error:
            message = error.message if isinstance(error, BadInput) else f"{error.filename} cannot be read"
            raise Inadmissible(message.replace(f"{draft.folder}/", "")) from error

    def _commit(self, tree: str, message: str) -> str:
        """A long message keeps its end, where a proposer that judges itself gives its verdict."""
        message = cut(self._session.secrets.mask_text(message), _HYPOTHESIS_CHARACTERS)
        return self._store.put(Commit(tree, (self._parent,), message, now_ms()))

    def _describe(self, tree: str) -> str:
        first, *others = self._store.get(tree, Tree).changed_paths(tree_of(self._ledger, self._parent))
        return f"edit {first}" + (f" and {len(others)} more" if others else "")

    def _blob(self, text: str | None) -> str | None:
        secrets = self._session.secrets
        return None if text is None else self._store.put_bytes(secrets.mask(text.encode(errors="replace")))


def _sources(notes: ProposerReply) -> tuple[str, ...]:
    return tuple(name.encode(errors="replace").decode() for name in notes.sources)


def _hypothesis(draft: Draft) -> str:
    path = draft.hypothesis
    if path.resolve() != path or not (path.is_file() and os.access(path, os.R_OK)):
        return ""
    with path.open("rb") as file:
        data = file.read(_HYPOTHESIS_BYTES)
    text = "\n".join(data.decode(json.detect_encoding(data), "replace").splitlines())
    return text.strip().lstrip("# ")
