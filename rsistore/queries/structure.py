"""The structural report of a calibrated campaign: whether its loop worked, whatever it gained."""

from msgspec import Struct

from rsistore.gates.base import classify, mean
from rsistore.gates.registry import pinned_policy
from rsistore.ledger.reader import History
from rsistore.queries.timeline import Timeline, TimelineRound, usd_of
from rsistore.queries.wording import count, dollars
from rsistore.records.trials import Receipt

ROUNDS = 10


class StructureCheck(Struct, frozen=True):
    """`held` is null where there was nothing to check."""

    name: str
    held: bool | None
    detail: str


class Structure(Struct, frozen=True):
    passed: bool
    checks: list[StructureCheck]


def structure_of(history: History, timeline: Timeline) -> Structure | None:
    if not (timeline.plan and (floor_stage := pinned_policy(timeline.plan).floor_stage)):
        return None
    looped = [one for one in timeline.rounds if one.proposal and one.has_ended]
    checks = [
        StructureCheck(
            "rounds", len(looped) >= ROUNDS, f"{count(len(looped), 'round')} ran unattended, of {ROUNDS}"
        ),
        _evidence(history, timeline, looped),
        _prompt(timeline),
        _floor(timeline, floor_stage),
        _ceiling(timeline),
    ]
    return Structure(all(check.held is not False for check in checks), checks)


def _evidence(history: History, timeline: Timeline, looped: list[TimelineRound]) -> StructureCheck:
    state = history.state

    def is_evidenced(one: TimelineRound) -> bool:
        committed = state.commits.get(one.candidate or "") or 0
        later = [a for a in one.answers if (state.asked_at.get(a.decision.question) or 0) > committed]
        receipts = [history.store.get(r, Receipt) for answer in later for r in answer.decision.receipts]
        unscanned = any(one.usage and one.usage.calls and not one.trajectory for one in receipts)
        return bool(receipts) and not unscanned

    if lacking := [one.number for one in looped if not is_evidenced(one)]:
        detail = f"{count(len(lacking), 'round')} without scanned trials, the first being round {lacking[0]}"
        return StructureCheck("evidence", False, detail)
    return StructureCheck("evidence", True, "each round has scanned trials, recorded after its commit")


def _prompt(timeline: Timeline) -> StructureCheck:
    faults = (fault for receipt in timeline.receipts.values() for fault in receipt.faults)
    if contradiction := next((fault for fault in faults if fault.source == "plumbing"), None):
        return StructureCheck("prompt", False, contradiction.detail)
    if not (timeline.plan and timeline.plan.model):
        return StructureCheck("prompt", None, "no model is set, so no prompt could be checked")
    return StructureCheck("prompt", True, "no trial called the model without its harness's prompt")


def _floor(timeline: Timeline, stage: str) -> StructureCheck:
    """From the receipts, and not from the figures that the gate gave."""
    calibration = next((a for a in timeline.answers if a.question.stage == stage), None)
    figures = calibration.decision.verdict.figures if calibration else {}
    keeps = [answer for answer in timeline.answers if answer.decision.verdict.result == "keep"]
    for number, answer in enumerate(keeps, 1):
        receipts = (timeline.receipts[receipt] for receipt in answer.decision.receipts)
        score = mean([classify(receipt).reward for receipt in receipts if not receipt.slot.draw])
        if not figures or score < figures["mean"] - figures["band"]:
            return StructureCheck("floor", False, f"H{number} was kept below the floor on validation")
    return StructureCheck(
        "floor", True, f"of {count(len(keeps), 'KEEP')}, none is below the floor on validation"
    )


def _ceiling(timeline: Timeline) -> StructureCheck:
    ceiling, spent = timeline.campaign and timeline.campaign.terms.budget.usd, timeline.spent
    if not ceiling:
        return StructureCheck("cost", None, "no model has a price, so there is no ceiling")
    if (usd := usd_of(spent) if spent.calls else 0) is None:
        return StructureCheck("cost", False, "the cost is unknown, since some calls had no price")
    return StructureCheck("cost", usd <= ceiling, f"{dollars(usd)} spent, of {dollars(float(ceiling))}")
