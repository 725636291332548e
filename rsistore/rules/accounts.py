"""Adding up what a campaign has spent."""

from msgspec.structs import replace

from rsistore.records.charges import Charge
from rsistore.records.trials import Receipt
from rsistore.rules.checks import expect, update
from rsistore.rules.state import Objects, Spent, State


def is_finished(receipt: Receipt) -> bool:
    return receipt.ending not in ("interrupted", "closed")


def with_trial(spent: Spent, receipt: Receipt) -> Spent:
    """A trial counts with its first receipt. Its time and usage count with the one that has its grade."""
    if not is_finished(receipt) or receipt.reuses:
        return spent
    trial_ms = spent.trial_ms + (0 if receipt.ungraded else receipt.elapsed_ms)
    spent = replace(spent, trials=spent.trials + (not receipt.grades), trial_ms=trial_ms)
    return spent if receipt.ungraded else _with_usage(spent, receipt)


def _with_usage(spent: Spent, receipt: Receipt) -> Spent:
    """Forecasts go by receipts, not by charges: a worst case can be a thousand times a call's cost."""
    usages = receipt.usages
    counts = [count for use in usages if use.calls for count in (use.input_tokens, use.output_tokens)]
    if not usages or None in counts or any(fault.source != "plumbing" for fault in receipt.faults):
        return spent
    return replace(
        spent,
        metered_trials=spent.metered_trials + 1,
        metered_tokens=spent.metered_tokens + sum(count or 0 for count in counts),
        metered_nano_usd=spent.metered_nano_usd + sum(usage.nano_usd or 0 for usage in usages),
    )


def with_charge(spent: Spent, charge: Charge, settled: Charge | None) -> Spent:
    """A reservation counts in full until the charge that settles it takes its place."""
    tokens = charge.tokens - (settled.tokens if settled else 0)
    nano_usd = (charge.nano_usd or 0) - ((settled.nano_usd or 0) if settled else 0)
    by_proposer = charge.role == "proposer"
    return replace(
        spent,
        tokens=spent.tokens + tokens,
        nano_usd=spent.nano_usd + nano_usd,
        proposer_tokens=spent.proposer_tokens + tokens * by_proposer,
        proposer_nano_usd=spent.proposer_nano_usd + nano_usd * by_proposer,
        calls=spent.calls + (settled is None),
        unsettled_calls=spent.unsettled_calls + (-1 if settled else 1),
        unpriced_calls=spent.unpriced_calls + (settled is None and charge.nano_usd is None),
    )


def record_charge(state: State, charge_id: str, objects: Objects) -> None:
    charge = objects.get(charge_id, Charge)
    expect(state.charges.get(charge_id), None, "an earlier listing of a charge")
    state.charges[charge_id] = charge.settles is None
    if charge.settles:
        expect(state.charges.get(charge.settles), True, "an open reservation")
        state.charges[charge.settles] = False
    settled = objects.get(charge.settles, Charge) if charge.settles else None
    update(state, spent=with_charge(state.summary.spent, charge, settled))
