"""What a proposer is told. All of it passes through here, and of validation there is only the verdict."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

import msgspec

from rsistore import limits
from rsistore.campaign.execution.driver import swept
from rsistore.campaign.execution.session import Session
from rsistore.campaign.search import admission
from rsistore.config.text import read_text
from rsistore.gates.sweep import Sweep
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import tree_of
from rsistore.proposers.base import EarlierEdit, SelectionRecord, TrainTrial
from rsistore.proposers.digests import cut
from rsistore.queries.trials import trial_row
from rsistore.queries.verdicts import recorded_rejection
from rsistore.queries.workspaces import change_diffs
from rsistore.records.base import ONE
from rsistore.records.plans import JUDGE, RUN, TESTS_VERIFIER, Task, suite_of
from rsistore.records.proposals import Proposal, RoundOutcome
from rsistore.records.settings import ProposerSettings
from rsistore.records.snapshots import Commit
from rsistore.records.trajectories import Trajectory
from rsistore.records.trials import Decision, Question, Receipt, Slot
from rsistore.rules import protocol
from rsistore.rules.analyses import scored_points
from rsistore.rules.state import asking_key, round_key
from rsistore.store.diffs import diff_trees, patch_of
from rsistore.store.objects import Store
from rsistore.store.snapshots import check_out
from rsistore.trials.verifiers.builtin import accepted

_DIFF_CHARACTERS = 200_000
_PROGRAM_BYTES = 256 * limits.KIB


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


def proposals(history: History) -> list[Proposal]:
    """The campaign's, oldest first. The last may be of a round that has not ended."""
    campaign = protocol.started(history.state)
    keys = (round_key(campaign.number, number) for number in range(1, campaign.rounds + 2))
    return [history.store.get(found, Proposal) for key in keys if (found := history.state.proposals.get(key))]


def incumbent_of(history: History, proposal: Proposal) -> str:
    """`last_kept` when it was made: its nearest ancestor that was kept."""
    commit, checkpoints = proposal.parent, protocol.started(history.state).checkpoints
    while commit not in checkpoints:
        commit = history.store.get(commit, Commit).parents[0]
    return commit


def attempts(history: History) -> list[EarlierEdit]:
    """The rounds so far, and the edits that were judged by hand, oldest first."""
    campaign, store = protocol.started(history.state), history.store
    rounds = list(zip(proposals(history), history.state.rounds_of(campaign.number), strict=False))
    proposed = {commit for proposal, _ in rounds for commit in proposal.commits}
    proposed |= {outcome.commit for _, outcome in rounds if outcome.commit}
    by_hand = [attempt for attempt in _judged(history) if attempt.commit not in proposed]
    found: list[EarlierEdit] = []
    for proposal, outcome in rounds:
        made_ms = max((store.get(commit, Commit).time_ms for commit in proposal.commits), default=0)
        while by_hand and store.get(by_hand[0].commit, Commit).time_ms < made_ms:
            found.append(by_hand.pop(0))
        found += _of_round(history, proposal, outcome)
    return found + by_hand


def _of_round(history: History, proposal: Proposal, outcome: RoundOutcome) -> Iterator[EarlierEdit]:
    if not proposal.commits:
        yield EarlierEdit("", outcome.result, note=proposal.failure or "")
    for commit in proposal.commits:
        verdict, note = _verdict_on(history, commit, outcome), ""
        if rejection := recorded_rejection(history, commit):
            verdict, note = rejection.result, rejection.for_proposer
        elif outcome.reason == "repeated":
            note = "this harness was judged before"
        yield _attempt(history, proposal.parent, commit, verdict)._replace(note=note)


def _verdict_on(history: History, commit: str, outcome: RoundOutcome) -> str:
    """A round's outcome names one candidate. Another may be a part of it, or have had its own comparison."""
    if outcome.commit and commit in (outcome.commit, *history.store.get(outcome.commit, Commit).parents):
        return outcome.result
    decisions = (history.store.get(judged, Decision) for judged in history.state.judged.below(f"{commit}/"))
    return next((d.verdict.result for d in decisions if d.verdict.result != "measured"), "discard")


def shows_selection(session: Session, found: Sequence[EarlierEdit], sweep: Sweep) -> list[EarlierEdit]:
    """H0 and these attempts, with the selection score, source and train trials of each that was scored."""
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
        return attempt._replace(selection=selection, train_score=_train_score(history, attempt.commit))

    return [opened(attempt) for attempt in (EarlierEdit(campaign.baseline, "baseline"), *found)]


def _judged(history: History) -> Iterator[EarlierEdit]:
    for dated in history.state.decisions_of(protocol.started(history.state).number):
        decision = history.store.get(dated.id, Decision)
        question = history.store.get(decision.question, Question)
        if question.stage == JUDGE and question.arms[0] != question.arms[1]:
            incumbent, candidate = question.arms[0], question.arms[decision.verdict.winner or 1]
            yield _attempt(history, incumbent.commit, candidate.commit, decision.verdict.result)


def _attempt(history: History, parent: str, commit: str, verdict: str) -> EarlierEdit:
    if verdict == "quarantine":  # its text may hold a hidden task's
        return EarlierEdit(commit, verdict)
    diff = patch_of(diff_trees(history.store, tree_of(history, parent), tree_of(history, commit)))
    message = history.store.get(commit, Commit).message
    return EarlierEdit(
        commit, verdict, message, cut(diff, _DIFF_CHARACTERS), "", _train_score(history, commit)
    )


def _train_score(history: History, commit: str) -> float | None:
    campaign = protocol.started(history.state)
    key = asking_key(campaign.number, campaign.plan, RUN, [history.store.get(commit, Commit).tree])
    if not (question_id := history.state.questions.get(key)):
        return None
    asked = history.asked(question_id)
    filled = [asked.filled(Slot(0, 0, task)) for task in asked.tasks]
    rewards: Sequence[int] = [trial[1].reward or 0 for trial in filled if trial]
    return fmean(rewards) / ONE if len(rewards) == len(filled) else None


def _lesson(session: Session, receipt_id: str, receipt: Receipt) -> TrainTrial:
    store, verifier = session.ledger.store, session.plan.suites[suite_of(receipt.slot.task)].verifier
    row = trial_row(store, receipt_id, receipt)
    target = msgspec.json.decode(store.read(receipt.task), type=Task).target
    change = cut(patch_of(change_diffs(store, receipt)), _DIFF_CHARACTERS)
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
