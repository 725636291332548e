"""The rules that always hold. The writer calls them before it signs, and `verify` calls them again.

 1. Objects never change. Every read is checked against its id, and a trial runs a stored tree.
 2. The entry is the commit point. What it names is stored before it, and it extends one chain.
 3. Entries are signed. A ref moves only by a sign-off that names its old value, plan and decision.
 4. The plan does not change during a campaign, and a sign-off replays the receipts behind it.
 5. A question is recorded before its trials, once, with a derived seed. A filled slot stays filled,
    and a harness does not run again in a slot that holds its output. An earlier plan's output fills
    a slot only where that cannot bias a verdict.
 6. Holdout tasks are stored only when the attempt opens. After `freeze`, nothing is judged.
 7. The holdout is consumed before its first trial, with the arms declared at `freeze`, and with a
    second person's sign-off if the plan asks for one. No score of it is shown before the last trial,
    and it resumes only in the store that the witness knows.
 8. A task that was spent, trained on or selected on cannot be sealed. A group lies in one split.
 9. `selected` is H0 when a suite finds a loss, or more suites fell than rose.
10. A verdict is what its gate gives on its receipts, and only the reader's keys are trusted.

A broken rule raises Refused. Nothing here reads a file or a clock.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import assert_never

from msgspec import UNSET
from msgspec.structs import replace

from rsistore.errors import Refused
from rsistore.gates.base import Outcome, feed
from rsistore.gates.holdout import selection_reason
from rsistore.gates.registry import gate_of
from rsistore.records import events
from rsistore.records.base import FORMAT, short
from rsistore.records.claims import Claim
from rsistore.records.events import Entry, RefName, SignOff
from rsistore.records.plans import HOLDOUT, JUDGE, RUN, Plan
from rsistore.records.settings import SPLITS
from rsistore.records.snapshots import Commit, Tree
from rsistore.records.trials import EVAL, Arm, Decision, Question, Receipt, Slot, Verdict
from rsistore.rules import (
    accounts,
    analyses,
    claims,
    evaluations,
    gradings,
    labels,
    pairwise,
    reuse,
    rounds,
    team,
)
from rsistore.rules.checks import expect, expect_commit, note_commit, update
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.state import (
    Campaign,
    Dated,
    Objects,
    SlotState,
    Spent,
    State,
    TaskHistory,
    ordinal,
    question_key,
    question_seed,
)


def apply(state: State, entry_id: str, entry: Entry, objects: Objects) -> None:
    """Advance the state by one entry, or raise and leave it as it was."""
    try:
        _extend_chain(state, entry_id, entry, objects)
        apply_event(state, entry.event, objects, entry.signer)
    except BaseException:
        state.revert()
        raise
    state.save()


def apply_event(state: State, event: events.AnyEvent, objects: Objects, signer: str = "") -> None:
    match event:
        case events.Committed():
            _commit(state, event, objects)
        case events.Attached():
            expect_commit(state, event.commit)
            expect(objects.get(event.tree, Tree).unsafe_paths(), [], "unsafe paths")
            state.attachments[f"{event.commit}/{ordinal(state.summary.entries)}"] = event.tree
        case events.Started():
            _start(state, event, objects)
        case events.Amended():
            update(state, campaign=replace(started(state), terms=event.terms))
        case events.Asked():
            _ask(state, event.question, objects, sealed=False)
        case events.Recorded():
            _record(state, event, objects)
        case events.Proposed():
            rounds.propose(state, searching(state), event.proposal, objects)
        case events.Rejected():
            expect_commit(state, event.commit)
            state.rejections[event.commit] = state.summary.entries - 1
        case events.RoundEnded():
            rounds.end_round(state, searching(state), event, objects)
        case events.Imported():
            state.imports[event.job] = state.summary.entries - 1
            state.import_order[ordinal(state.summary.entries)] = event.job
        case events.Decided():
            _decide(state, event, objects)
        case events.Frozen():
            _freeze(state, event, signer, objects)
        case events.HoldoutOpened():
            _open_holdout(state, event, objects)
        case events.HoldoutResumed():
            campaign = started(state)
            expect(bool(campaign.holdout_consumed and not campaign.holdout_decision), True, "an open attempt")
            update(state, campaign=replace(campaign, resumes=campaign.resumes + 1))
        case events.RollbackAccepted():
            update(state, accepted_rollbacks=state.summary.accepted_rollbacks + 1)
        case events.Approved():
            campaign = frozen(state)
            check_unconsumed(campaign)
            _replay_keeps(state, campaign, objects)
            team.approve(state, campaign, event, signer, objects)
        case events.Labelled():
            asked = labels.note_label(state, event, objects)
            check_visible(state, asked.id, asked.question)
        case events.Redacted():
            for blob in event.blobs:
                state.redactions[blob] = state.summary.entries - 1
            update(state, redactions=state.summary.redactions + 1)
        case events.Merged():
            team.merge(state, event, objects)
        case _:
            assert_never(event)


def _extend_chain(state: State, entry_id: str, entry: Entry, objects: Objects) -> None:
    summary = state.summary
    expect(1 <= entry.format <= FORMAT, True, f"a known format (the entry has {entry.format})")
    expect(entry.store, summary.store or entry.store, "the entry's store")
    expect(entry.seq, summary.entries, "the entry's number")
    expect(entry.parents, (summary.tip,) if summary.tip else (), "the entry's parent")
    expect([link for link in entry.links() if link and link not in objects], [], "missing objects")
    state.entries[ordinal(entry.seq)] = entry_id
    highest = max(summary.format, entry.format)
    update(state, store=entry.store, entries=entry.seq + 1, tip=entry_id, format=highest)


def _commit(state: State, event: events.Committed, objects: Objects) -> None:
    commit = objects.get(event.commit, Commit)
    for parent in commit.parents:
        expect_commit(state, parent)
    note_commit(state, event.commit)
    if event.moves_head:
        update(state, head=event.commit)


# Campaigns


def started(state: State) -> Campaign:
    if state.summary.campaign is None:
        raise Refused("not_started", "no campaign has started", "pin the plan with `rsis start`")
    return state.summary.campaign


def searching(state: State) -> Campaign:
    """Rule 6."""
    campaign = started(state)
    if campaign.frozen_candidate:
        step = "" if campaign.holdout_consumed else "run `rsis holdout --once`, or "
        message = f"the campaign is frozen at {short(campaign.frozen_candidate)}: its search is over"
        raise Refused("frozen", message, f"{step}begin a new campaign with `rsis start --new`")
    return campaign


def check_plan_unchanged(differences: Sequence[str]) -> None:
    """Rule 4, given what sets the live files apart from the pinned plan."""
    if differences:
        more = f" (and {len(differences) - 3} more)" if len(differences) > 3 else ""
        message = f"the plan changed since `rsis start`: {'; '.join(differences[:3])}{more}"
        raise Refused("plan_changed", message, "restore it, or begin a new campaign with `rsis start --new`")


def _start(state: State, event: events.Started, objects: Objects) -> None:
    previous, plan = state.summary.campaign, objects.get(event.sign_off.plan, Plan)
    baseline = plan.baseline or ""
    expect_commit(state, baseline)
    old = previous.last_kept if previous else None
    expect(event.sign_off, SignOff("last_kept", old, baseline, event.sign_off.plan, None), "the sign-off")
    expect(len({task.name for task in plan.tasks()}), len(plan.tasks()), "the number of task names")
    train, validation, holdout = (plan.fingerprints(split) for split in SPLITS)
    expect(len(train | validation | holdout), len(train) + len(validation) + len(holdout), "distinct tasks")
    groups = Counter(
        group for split in SPLITS for group in {task.group for task in plan.tasks(split)} if group
    )
    expect([group for group in groups if groups[group] > 1], [], "groups that lie in several splits")
    check_sealable(plan, (state.tasks.get(fingerprint) for fingerprint in holdout))
    if previous:
        state.past_campaigns[ordinal(previous.number)] = previous
    campaign = Campaign(state.summary.campaign_number + 1, event.sign_off.plan, event.terms, (baseline,))
    update(state, campaign=campaign, asked={}, spent=Spent() if previous else state.summary.spent)


def sign_off(campaign: Campaign, ref: RefName, new: str, decision: str | None = None) -> SignOff:
    """Rule 3: the only sign-off that may move `ref` now. Freezing and opening rest on the last KEEP."""
    basis = decision or (campaign.keeps[-1] if campaign.keeps else None)
    return SignOff(ref, getattr(campaign, ref), new, campaign.plan, basis)


# Questions, trials and decisions


def next_question(
    state: State, plan_id: str, plan: Plan, stage: str, arms: Iterable[Arm], claim: Claim | None = None
) -> Question:
    """Rule 5: the seed follows from the plan and the count of questions, so nobody can pick it."""
    campaign, number = state.summary.campaign_number, state.summary.asked.get(stage, 0) + 1
    seed = question_seed(plan, campaign, stage, number)
    return Question(plan_id, campaign, stage, number, tuple(arms), seed, claim or UNSET)


def check_editable(plan: Plan, baseline: Tree, candidate: Tree) -> None:
    from pathspec import GitIgnoreSpec

    editable = GitIgnoreSpec.from_lines(plan.harness.editable)
    if outside := [path for path in candidate.changed_paths(baseline) if not editable.match_file(path)]:
        more = f" and {len(outside) - 1} more" if len(outside) > 1 else ""
        message = f"the candidate changes {outside[0]}{more}, outside `harness.editable`"
        raise Refused("not_editable", message, "undo that change and commit again; no trial was run")


def _ask(state: State, question_id: str, objects: Objects, *, sealed: bool) -> None:
    question = objects.get(question_id, Question)
    plan, campaign = objects.get(question.plan, Plan), state.summary.campaign
    expect(question.stage in plan.stages and bool(question.arms), True, "a known stage with arms")
    stage = plan.stages[question.stage]
    expect(("holdout" in stage.splits, question.stage == HOLDOUT), (sealed, sealed), "use of the holdout")
    claim = question.claim or None
    derived = next_question(state, question.plan, plan, question.stage, question.arms, claim)
    expect(question, replace(derived, stored_incumbent=question.stored_incumbent), "the question")
    expect(state.questions.get(question_key(question)), None, "an earlier asking of the question")
    expect(bool(stage.splits and plan.tasks(*stage.splits)), True, "tasks for the question")
    for arm in question.arms:
        expect_commit(state, arm.commit)
        expect(arm.tree, objects.get(arm.commit, Commit).tree, "an arm's tree")
    if question.stage == EVAL:
        evaluations.check_evaluation(question, plan, campaign, objects)
    elif campaign:
        expect(question.plan, campaign.plan, "the question's plan")
    if question.stored_incumbent:
        is_plain = question.stage == JUDGE and not claim and len(question.arms) == 2
        expect(is_plain and claims.takes_stored_trials(plan), True, "a question that may take stored trials")
    if claim:
        claims.check_claim(question, claim, plan, started(state), objects)
    if question.stage == JUDGE:
        expect(claims.quarantine_of(state, question, objects), None, "an earlier quarantine of the edit")
    if question.stage == RUN:
        expect((stage.splits, stage.moves), (("train",), None), "what a run may touch")
    elif not sealed and question.stage != EVAL:
        campaign = searching(state)
        baseline = objects.get(objects.get(campaign.baseline, Commit).tree, Tree)
        for arm in question.arms:
            check_editable(plan, baseline, objects.get(arm.tree, Tree))
        if stage.moves:
            expect(question.arms[0].commit, campaign.last_kept, "the incumbent")
        if gate_of(stage.gate).needs_baseline:
            expect(question.arms[2:], holdout_arms(campaign, objects)[:-1], "the arm of H0")
    # Drafts and evaluations differ from one question to the next. A pinned stage does not.
    if not sealed and (question.number == 1 or not campaign or question.stage == EVAL):
        for fingerprint in plan.fingerprints(*stage.splits):
            state.tasks[fingerprint] = replace(state.tasks.get(fingerprint) or TaskHistory(), used=True)
    state.questions[question_key(question)] = question_id
    state.asked_at[question_id] = state.summary.entries - 1
    state.asked[f"{ordinal(question.campaign)}/{ordinal(state.summary.entries)}"] = question_id
    update(state, asked=state.summary.asked | {question.stage: question.number})


def _open_question(state: State, question_id: str, objects: Objects) -> AskedQuestion:
    question = objects.get(question_id, Question)
    expect(state.questions.get(question_key(question)), question_id, "the recorded question")
    expect(question.campaign, state.summary.campaign_number, "the question's campaign")
    expect(state.decisions.get(question_id), None, "an earlier decision of the question")
    if question.stage not in (RUN, EVAL, HOLDOUT):
        searching(state)
    return AskedQuestion(state, objects, question_id)


def _record(state: State, event: events.Recorded, objects: Objects) -> None:
    open_questions: dict[str, AskedQuestion] = {}
    spent = state.summary.spent
    for receipt_id in event.receipts:
        receipt = objects.get(receipt_id, Receipt)
        if receipt.question not in open_questions:
            open_questions[receipt.question] = _open_question(state, receipt.question, objects)
        _fill(state, open_questions[receipt.question], receipt_id, receipt, objects)
        spent = accounts.with_trial(spent, receipt)
    update(state, spent=replace(spent, elapsed_ms=spent.elapsed_ms + event.elapsed_ms))
    for charge in event.charges:
        accounts.record_charge(state, charge, objects)


def _fill(state: State, asked: AskedQuestion, receipt_id: str, receipt: Receipt, objects: Objects) -> None:
    slot, question, what = receipt.slot, asked.question, f"receipt {short(receipt_id)}'s"
    expect(slot.arm < len(question.arms) and slot.task in asked.tasks, True, f"{what} slot in its question")
    seed = receipt.seed if receipt.reuses else asked.seed(slot)  # a reused trial keeps its own
    expect(
        (receipt.plan, receipt.tree, receipt.task, receipt.seed),
        (question.plan, question.arms[slot.arm].tree, asked.tasks[slot.task].content, seed),
        f"{what} plan, tree, task and seed",
    )
    expect(receipt.goal or None, asked.plan.suites[asked.tasks[slot.task].suite].goal or None, f"{what} goal")
    expect(receipt.isolation.sandbox, asked.plan.harness.sandbox, f"{what} sandbox")
    expect([link for link in receipt.links() if link and link not in objects], [], f"{what} missing objects")
    before = asked.slot_state(slot)
    expect(bool(before and before.filled), False, f"an earlier result in {what} slot")
    gradings.check_attempt(receipt, before, objects, what)
    if receipt.reuses and not receipt.grades:
        reuse.check_reuse(state, asked, receipt, objects, what)
    pairwise.check_reward(asked, receipt, what)
    outcome = asked.gate.classify(receipt)
    if outcome.kind == "closed":
        failed = before and asked.gate.classify(objects.get(before.receipt, Receipt)).kind
        expect(failed, "infra", "the last outcome of a slot that is closed")
    known = SlotState(receipt_id, receipt.attempt + 1, outcome.fills_slot, bool(receipt.ungraded))
    state.slots[asked.key(slot)] = known


def replay(asked: AskedQuestion) -> Decision | None:
    """Rule 10: what the gate makes of the recorded receipts, or None if it needs one that is not there."""
    read: dict[str, Receipt] = {}

    def outcome_of(slot: Slot) -> Outcome | None:
        if (filled := asked.filled(slot)) is None:
            return None
        read[filled[0]] = filled[1]
        return asked.gate.classify(filled[1])

    verdict = feed(asked.gate.steps(asked.case), outcome_of)
    return Decision(asked.id, _screened(verdict, asked, read.values()), tuple(read)) if verdict else None


def _screened(verdict: Verdict, asked: AskedQuestion, receipts: Iterable[Receipt]) -> Verdict:
    """No gate can keep a harness whose tool calls were flagged, or could not be scanned."""
    if verdict.result != "keep":
        return verdict
    for receipt in receipts:
        flagged = set(receipt.flags) - ({receipt.slot.task} if asked.plan.harness.answers_by_tool else set())
        unscanned = receipt.usage and receipt.usage.calls and not receipt.trajectory
        if receipt.tree == asked.question.arms[verdict.winner].tree and (flagged or unscanned):
            reason = "reward_hack" if flagged else "missing_trajectory"
            return replace(verdict, result="quarantine", reason=reason, winner=0)
    return verdict


def _check_replays(asked: AskedQuestion, decision: Decision) -> None:
    replayed = replay(asked)
    expect(decision.verdict, replayed and replayed.verdict, "the verdict")
    expect(decision == replayed, True, "a decision that lists the receipts that its gate reads")


def sign_off_for(
    campaign: Campaign, asked: AskedQuestion, decision_id: str, decision: Decision
) -> SignOff | None:
    if asked.stage.moves and decision.verdict.result == "keep":
        return sign_off(
            campaign, "last_kept", asked.question.arms[decision.verdict.winner].commit, decision_id
        )
    return None


def _decide(state: State, event: events.Decided, objects: Objects) -> None:
    campaign, decision = started(state), objects.get(event.decision, Decision)
    asked = _open_question(state, decision.question, objects)
    arms, verdict = asked.question.arms, decision.verdict
    expect(asked.question.stage in (RUN, EVAL), False, "a decision on a run")
    _check_replays(asked, decision)
    expect(event.sign_off, sign_off_for(campaign, asked, event.decision, decision), "the sign-off")
    if event.sign_off:
        expect(arms[0].tree, objects.get(campaign.last_kept, Commit).tree, "the incumbent")
        checkpoints, keeps = (*campaign.checkpoints, event.sign_off.new), (*campaign.keeps, event.decision)
        campaign = replace(campaign, checkpoints=checkpoints, keeps=keeps)
    if asked.id == campaign.holdout_consumed:
        held = selection_reason(list(verdict.suites.values())) == "held"
        winner = arms[verdict.winner if held else 0].commit  # rule 9, whatever the gate says
        campaign = replace(campaign, holdout_decision=event.decision, holdout_winner=winner)
    seq = state.summary.entries - 1
    state.decisions[asked.id] = event.decision
    state.decided[f"{ordinal(campaign.number)}/{ordinal(seq)}"] = Dated(seq, event.decision)
    for candidate in {arm.commit for arm in (arms[1:2] if asked.question.claim else arms[1:])} - {
        campaign.baseline
    }:
        state.judged[f"{candidate}/{ordinal(seq)}"] = event.decision
    update(state, campaign=campaign)


def _replay_keeps(state: State, campaign: Campaign, objects: Objects) -> None:
    for decision in (objects.get(kept, Decision) for kept in campaign.keeps):
        _check_replays(AskedQuestion(state, objects, decision.question), decision)


# The holdout


def holdout_arms(campaign: Campaign, objects: Objects) -> tuple[Arm, ...]:
    baseline, candidate = (
        Arm(commit, objects.get(commit, Commit).tree) for commit in (campaign.baseline, campaign.last_kept)
    )
    return (baseline,) if candidate.tree == baseline.tree else (baseline, candidate)


def _freeze(state: State, event: events.Frozen, signer: str, objects: Objects) -> None:
    campaign = started(state)
    check_unconsumed(campaign)
    expect(event.sign_off, sign_off(campaign, "frozen_candidate", campaign.last_kept), "the sign-off")
    team.check_approvable(objects.get(campaign.plan, Plan), signer)
    required = holdout_arms(campaign, objects)
    expect(event.arms[: len(required)], required, "the holdout's first arms")
    analyses.check_declared(state, campaign, event, len(required), objects)
    _replay_keeps(state, campaign, objects)
    # An approval was of the arms that were declared then.
    campaign = replace(campaign, frozen_candidate=campaign.last_kept, frozen_by=signer, approved_by=())
    update(state, campaign=replace(campaign, arms=event.arms, analyses=event.analyses))


def check_unconsumed(campaign: Campaign) -> None:
    """Rule 7."""
    if campaign.holdout_decision:
        hint = (
            "see its result with `rsis show holdout_consumed`; another needs new tasks and `rsis start --new`"
        )
        raise Refused("holdout_spent", "the holdout is spent: it opens once", hint)
    if campaign.holdout_consumed:
        hint = "finish that attempt with `rsis holdout --resume`"
        raise Refused("holdout_spent", "the holdout is spent: its one attempt was interrupted", hint)


def check_sealable(plan: Plan, histories: Iterable[TaskHistory | None]) -> int:
    """Rule 8, given what is known of the plan's holdout tasks. Returns which look at them this would be."""
    known = [history for history in histories if history]
    of_all = f"of its {len(plan.fingerprints('holdout'))} tasks"
    fresh = "add new tasks and run `rsis start --new`, which seals only unseen ones"
    if not plan.holdout.reuse and (spent := sum(history.looks > 0 for history in known)):
        message = f"the holdout is spent: {spent} {of_all} were in an earlier attempt"
        raise Refused("holdout_spent", message, f'{fresh}, or declare `[holdout] reuse = "reason"`')
    if used := sum(history.used for history in known):
        raise Refused(
            "holdout_used", f"the holdout is not unseen: {used} {of_all} were trained or selected on", fresh
        )
    return 1 + max((history.looks for history in known), default=0)


def frozen(state: State) -> Campaign:
    campaign = started(state)
    if not campaign.frozen_candidate:
        raise Refused("not_frozen", "the holdout opens only after the search has ended", "run `rsis freeze`")
    return campaign


def _open_holdout(state: State, event: events.HoldoutOpened, objects: Objects) -> None:
    campaign, question_id = frozen(state), event.sign_off.new
    check_unconsumed(campaign)
    plan = objects.get(campaign.plan, Plan)
    team.check_approved(campaign, plan)
    expect(event.sign_off, sign_off(campaign, "holdout_consumed", question_id), "the sign-off")
    expect(objects.get(question_id, Question).arms, campaign.arms, "the holdout's arms")
    expect([task.name for task in plan.tasks("holdout") if task.content not in objects], [], "missing tasks")
    histories = {fingerprint: state.tasks.get(fingerprint) for fingerprint in plan.fingerprints("holdout")}
    # The witness may know of looks in other stores, so the count can only be higher than this store's.
    least = check_sealable(plan, histories.values())
    expect(event.look, max(event.look, least) if plan.holdout.reuse else 1, "which look this is")
    _replay_keeps(state, campaign, objects)
    _ask(state, question_id, objects, sealed=True)
    for fingerprint, history in histories.items():
        state.tasks[fingerprint] = TaskHistory(looks=(history.looks if history else 0) + 1)
    update(state, campaign=replace(campaign, holdout_consumed=question_id, look=event.look))


def check_resumable(campaign: Campaign, witnessed: bool) -> str:
    """Rule 7. Returns the attempt's question."""
    if not campaign.holdout_consumed:
        raise Refused("not_opened", "there is no holdout attempt to resume", "run `rsis holdout --once`")
    if not witnessed:
        message = "the holdout is spent, and this is not the store in which the witness saw its attempt"
        raise Refused("holdout_spent", message, "resume in that store, with the same RSIS_HOME")
    return campaign.holdout_consumed


def check_visible(state: State, question_id: str, question: Question) -> None:
    """Rule 7."""
    if question.stage == HOLDOUT and not state.decisions.get(question_id):
        message = "no holdout trial is shown before the last one has ended"
        raise Refused("holdout_open", message, "finish the attempt with `rsis holdout --resume`")


def untrusted_signers(signers: Iterable[str], readers_keys: Collection[str]) -> list[str]:
    """Rule 10: a key is not trusted for being in the store."""
    return sorted(set(signers) - set(readers_keys))
