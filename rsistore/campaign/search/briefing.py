"""What a proposer is told. All of it passes through here, and of validation there is only the verdict."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import msgspec

from rsistore import limits
from rsistore.campaign.execution.driver import swept
from rsistore.campaign.execution.session import Session
from rsistore.campaign.search import admission
from rsistore.campaign.search.earlier_rounds import DIFF_CHARACTERS, EarlierRounds
from rsistore.config.text import read_text
from rsistore.gates.sweep import Sweep
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import tree_of
from rsistore.proposers.base import EarlierEdit, SelectionRecord, TrainTrial
from rsistore.proposers.digests import cut
from rsistore.queries.trials import trial_row
from rsistore.records.base import ONE
from rsistore.records.plans import RUN, TESTS_VERIFIER, Task, suite_of
from rsistore.records.proposals import Proposal
from rsistore.records.settings import ProposerSettings
from rsistore.records.snapshots import Commit, Tree
from rsistore.records.trajectories import Trajectory
from rsistore.records.trials import Receipt
from rsistore.rules import protocol
from rsistore.rules.analyses import scored_points
from rsistore.store.diffs import patch_of
from rsistore.store.objects import Store
from rsistore.store.snapshots import check_out
from rsistore.trials.verifiers.builtin import accepted
from rsistore.workspaces.agent_files import AgentFiles
from rsistore.workspaces.trees import files_of

_PROGRAM_BYTES = 256 * limits.KIB
_WORKSPACE_FILES, _WORKSPACE_BYTES = 15_000, 256 * limits.MIB  # in one view


def program(session: Session, settings: ProposerSettings, before: str) -> str:
    """The user's instructions, which may change between rounds. A new text is scanned for hidden tasks."""
    text = _read_program(session, settings)
    if text != before and (found := admission.hidden_text_in(session, [text])):
        warning = f"{settings.program} shows the proposer {found}, which is not in train"
        session.experiment.observer.warn(warning)
    return text


def _read_program(session: Session, settings: ProposerSettings) -> str:
    """The default file need not exist, and its name may have any letter case."""
    path = session.experiment.path(settings.program)
    if settings.program == ProposerSettings().program and not path.exists():
        spelt = sorted(
            one for one in session.experiment.root.iterdir() if one.name.lower() == settings.program
        )
        if not spelt:
            return ""
        path = spelt[0]
    return session.secrets.mask_text(read_text(path, _PROGRAM_BYTES))


def lessons(session: Session, commit: str, sweep: Sweep) -> list[TrainTrial]:
    """Finished trials are reused, so an incumbent that stays is measured once."""
    return [_lesson(session, *filled) for filled in swept(session, session.ask(RUN, [commit]), sweep)]


def write_workspaces(session: Session, folders: Mapping[str, Path]) -> None:
    """Each is written once, in the order given, until they would pass the limits."""
    store, plan = session.ledger.store, session.plan
    shown = session.live.workspaces.for_proposer(plan, session.live.tasks)
    trees = {
        ref.name: ref.workspace.tree for ref in plan.tasks("train") if ref.workspace and ref.name in shown
    }
    # An agent that proposes would obey the workspace's own instruction files.
    agent = AgentFiles(plan.harness.agent_files or (), Tree({}))
    written, file_count, size = set[str](), 0, 0
    for task, folder in folders.items():
        if task in trees and trees[task] not in written:
            written.add(trees[task])
            files = agent.put_in(files_of(store, trees[task]))
            tree = Tree({path: file for path, file in files.items() if not store.absence(file.blob)})
            file_count, size = file_count + len(tree.files), size + tree.size
            if file_count > _WORKSPACE_FILES or size > _WORKSPACE_BYTES:
                return
            check_out(store, tree, folder)


def incumbent_of(history: History, proposal: Proposal) -> str:
    """`last_kept` when it was made: its nearest ancestor that was kept."""
    commit, checkpoints = proposal.parent, protocol.started(history.state).checkpoints
    while commit not in checkpoints:
        commit = history.store.get(commit, Commit).parents[0]
    return commit


def shows_selection(session: Session, earlier: EarlierRounds, sweep: Sweep) -> list[EarlierEdit]:
    """H0 and the attempts, with the selection score, source and train trials of each that was scored."""
    history, store = session.ledger, session.ledger.store
    campaign = protocol.started(history.state)
    by_commit = {point.arm.commit: point for point in scored_points(history.state, campaign, store)}

    def opened(attempt: EarlierEdit) -> EarlierEdit:
        if not (point := by_commit.get(attempt.commit)):
            return attempt
        source = partial(check_out, store, tree_of(history, attempt.commit))
        selection = SelectionRecord(
            point.score / ONE, point.context, lessons(session, attempt.commit, sweep), source
        )
        return attempt._replace(selection=selection, train_score=earlier.train_score(attempt.commit))

    return [opened(attempt) for attempt in (EarlierEdit(campaign.baseline, "baseline"), *earlier.attempts())]


def _lesson(session: Session, receipt_id: str, receipt: Receipt) -> TrainTrial:
    store, verifier = session.ledger.store, session.plan.suites[suite_of(receipt.slot.task)].verifier
    row = trial_row(store, receipt_id, receipt)
    target = msgspec.json.decode(store.read(receipt.task), type=Task).target
    change = cut(patch_of(row.change), DIFF_CHARACTERS)
    return TrainTrial(
        task=row.task,
        input=row.input,
        target=() if target is None else accepted(target),
        output="\n".join(filter(None, [row.output, change])),
        reward=row.reward,
        ending=row.ending,
        # The log of the tests quotes them, and a sealed task may have the same ones.
        feedback=row.feedback.partition("\n")[0] if verifier == TESTS_VERIFIER else row.feedback,
        stderr=row.stderr,
        seconds=row.seconds,
        trajectory=partial(_trajectory, store, receipt.trajectory),
    )


def _trajectory(store: Store, blob: str | None) -> Trajectory:
    if blob is None or store.absence(blob):
        return Trajectory()
    return msgspec.json.decode(store.read(blob), type=Trajectory)
