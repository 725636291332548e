"""The rules for a store that several people share: a second sign-off, and histories that were joined."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from rsistore.errors import Refused
from rsistore.records import events
from rsistore.records.base import short
from rsistore.records.plans import HOLDOUT, Plan
from rsistore.records.trials import Question, Receipt
from rsistore.rules import accounts
from rsistore.rules.checks import expect, update
from rsistore.rules.state import Campaign, Objects, State, TaskHistory


def approvers_of(plan: Plan) -> set[str]:
    """The keys that may give the second sign-off. The plan pins them as their owners' whole lines."""
    return {key for line in plan.holdout.approvers for key in keys_in(line)}


def keys_in(line: str) -> Iterator[str]:
    words = line.split()
    return (f"{kind} {key}" for kind, key in pairwise(words) if kind == "ssh-ed25519")


def check_approvable(plan: Plan, freezer: str) -> None:
    if plan.holdout.approvers and not approvers_of(plan) - {freezer}:
        message = "nobody could approve the holdout: `holdout.approvers` lists no key but yours"
        raise Refused("not_approved", message, "let someone else run `rsis freeze`, and then approve it")


def check_approver(campaign: Campaign, plan: Plan, signer: str) -> None:
    if not plan.holdout.approvers:
        hint = "a plan asks for one with `[holdout] approvers`, set before `rsis start`"
        raise Refused("not_approver", "this plan asks for no second sign-off", hint)
    if signer == campaign.frozen_by:
        message = "you froze this campaign, so the second sign-off must be someone else's"
        raise Refused("not_approver", message, "ask one of `holdout.approvers` to run `rsis approve`")
    if signer not in approvers_of(plan):
        message = f"your key is not among the plan's `holdout.approvers`: {signer}"
        raise Refused("not_approver", message, "if another key of yours is, choose it with `rsis key --use`")


def approve(state: State, campaign: Campaign, event: events.Approved, signer: str, objects: Objects) -> None:
    check_approver(campaign, objects.get(campaign.plan, Plan), signer)
    expect(event, events.Approved(campaign.plan, campaign.last_kept), "what is approved")
    expect(signer in campaign.approved_by, False, "an earlier approval by the same key")
    update(state, campaign=replace(campaign, approved_by=(*campaign.approved_by, signer)))


def check_approved(campaign: Campaign, plan: Plan) -> None:
    if plan.holdout.approvers and not campaign.approved_by:
        message = f"the plan needs a second person to approve {short(campaign.last_kept)} before the holdout"
        hint = "ask one of `holdout.approvers` to pull, run `rsis approve` and push; the holdout stays sealed"
        raise Refused("not_approved", message, hint)


def merge(state: State, event: events.Merged, objects: Objects) -> None:
    """Work that is set aside moves no ref. Its cost counts, and the tasks that it saw stay seen."""
    for entry in event.replaced:
        state.merged[entry] = state.summary.entries - 1
    for question in (objects.get(asked, Question) for asked in event.questions):
        plan, sealed = objects.get(question.plan, Plan), question.stage == HOLDOUT
        expect(question.stage in plan.stages, True, "a known stage")
        for fingerprint in plan.fingerprints(*plan.stages[question.stage].splits):
            known = state.tasks.get(fingerprint) or TaskHistory()
            state.tasks[fingerprint] = TaskHistory(known.used or not sealed, known.looks + sealed)
    for receipt in event.receipts:
        update(state, spent=accounts.with_trial(state.summary.spent, objects.get(receipt, Receipt)))
    for charge in event.charges:
        accounts.record_charge(state, charge, objects)
    update(state, set_aside_trials=state.summary.set_aside_trials + len(event.receipts))
