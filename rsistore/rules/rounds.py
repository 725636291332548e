"""The order of a loop's rounds. They move no ref: only a decision does."""

from msgspec.structs import replace

from rsistore.records.events import RoundEnded
from rsistore.records.proposals import Proposal
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Decision
from rsistore.rules.checks import expect, expect_commit, note_commit, update
from rsistore.rules.state import Campaign, Objects, State, round_key


def propose(state: State, campaign: Campaign, proposal_id: str, objects: Objects) -> None:
    proposal = objects.get(proposal_id, Proposal)
    expect(
        (proposal.campaign, proposal.round), (campaign.number, campaign.rounds + 1), "the proposal's round"
    )
    key = round_key(campaign.number, proposal.round)
    expect(state.proposals.get(key), None, "an earlier proposal in the round")
    expect_commit(state, proposal.parent)
    for commit in proposal.commits:
        expect(objects.get(commit, Commit).parents, (proposal.parent,), "a candidate's parent")
        note_commit(state, commit)
    state.proposals[key] = proposal_id


def end_round(state: State, campaign: Campaign, event: RoundEnded, objects: Objects) -> None:
    outcome, key = event.outcome, round_key(campaign.number, event.round)
    expect(event.round, campaign.rounds + 1, "the round's number")
    expect(state.proposals.get(key) is not None, True, "a proposal in the round")
    if outcome.decision:
        decision = objects.get(outcome.decision, Decision)
        expect(state.decisions.get(decision.question), outcome.decision, "the round's decision")
    if outcome.result == "keep":
        expect(outcome.decision in campaign.keeps, True, "a sign-off for the round's KEEP")
    state.rounds[key] = outcome
    update(state, campaign=replace(campaign, rounds=event.round))
