"""The rules of a comparison that asks something other than "is it better?"."""

from rsistore.gates.claims import gate_for
from rsistore.gates.registry import gate_of
from rsistore.records.base import ONE
from rsistore.records.claims import Accepted, BetterOn, Claim, NoWorse
from rsistore.records.plans import JUDGE, Plan
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Arm, Decision, Question
from rsistore.rules.checks import expect
from rsistore.rules.state import Campaign, Objects, State, asking_key, edit_key


def kept_questions(campaign: Campaign, objects: Objects) -> list[Question]:
    """The question behind each KEEP, oldest first."""
    return [objects.get(objects.get(kept, Decision).question, Question) for kept in campaign.keeps]


def last_gain(campaign: Campaign, objects: Objects) -> Arm:
    """The last harness that was kept for a gain, or H0. Margins are held against it, lest they add up."""
    kept = zip(campaign.checkpoints[1:], kept_questions(campaign, objects), strict=True)
    gains = [commit for commit, question in kept if not isinstance(question.claim, NoWorse | Accepted)]
    commit = gains[-1] if gains else campaign.baseline
    return Arm(commit, objects.get(commit, Commit).tree)


def further_arms(claim: Claim, campaign: Campaign, objects: Objects) -> tuple[Arm, ...]:
    """Those after the incumbent and the candidate."""
    if not isinstance(claim, NoWorse):
        return ()
    reference = last_gain(campaign, objects)
    return () if reference.tree == objects.get(campaign.last_kept, Commit).tree else (reference,)


def judged_suites(plan: Plan) -> list[str]:
    return sorted({task.suite for task in plan.tasks(*plan.stages[JUDGE].splits)})


def takes_stored_trials(plan: Plan) -> bool:
    """Whether its test can. A deterministic harness's trials are shared as it is."""
    can = gate_of(plan.stages[JUDGE].gate).takes_stored_trials
    return can and not (plan.harness.deterministic or plan.has_pairwise_judge)


def check_claim(question: Question, claim: Claim, plan: Plan, campaign: Campaign, objects: Objects) -> None:
    expect(question.stage, JUDGE, "the stage of a claim")
    expect(gate_for(claim, gate_of(plan.stages[JUDGE].gate)) is not None, True, "a gate that takes claims")
    expect(len({arm.tree for arm in question.arms[:2]}), 2, "the harnesses of a claim")
    expect(question.arms[2:], further_arms(claim, campaign, objects), "the arm of the last gain")
    match claim:
        case NoWorse():
            expect(0 < claim.margin < ONE, True, "a margin between 0 and 1")
        case BetterOn():  # with one suite, it would be the plain question over again
            suites = judged_suites(plan)
            expect(claim.suite in suites and len(suites) > 1, True, "one of several suites")
        case Accepted():
            expect(bool(claim.why.strip()), True, "a reason for accepting")


def questions_of_edit(state: State, question: Question) -> list[str]:
    """Oldest first: each claim about its candidate, and the plain question about its two arms."""
    trees = [arm.tree for arm in (question.arms[:2] if question.claim else question.arms)]
    plain = state.questions.get(asking_key(question.campaign, question.plan, JUDGE, trees))
    found = [*state.questions.below(f"{edit_key(question)}/"), *filter(None, [plain])]
    return sorted(found, key=lambda one: state.asked_at.get(one) or 0)


def quarantine_of(state: State, question: Question, objects: Objects) -> str | None:
    """The decision that quarantined the edit, if one did. No claim can then keep it."""
    questions = questions_of_edit(state, question)
    if question.claim:
        for commit in state.campaign_numbered(question.campaign).checkpoints:
            trees = [objects.get(commit, Commit).tree, question.arms[1].tree]
            if plain := state.questions.get(asking_key(question.campaign, question.plan, JUDGE, trees)):
                questions.append(plain)
    decisions = filter(None, map(state.decisions.get, questions))
    return next((one for one in decisions if objects.get(one, Decision).verdict.result == "quarantine"), None)
