"""A stored trial with its texts, as `run` and `show` give it."""

from collections.abc import Iterable

from rsistore.experiment import results
from rsistore.gates.base import classify, raw_value
from rsistore.queries.texts import task_text
from rsistore.queries.visibility import stored_bytes
from rsistore.queries.workspaces import change_diffs
from rsistore.records.base import DOLLAR, ONE
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Receipt
from rsistore.store.objects import Store
from rsistore.trials.states import state_text


def trial_row(store: Store, receipt_id: str, receipt: Receipt) -> results.TrialRow:
    outcome, task = classify(receipt), task_text(store, receipt.task)
    return results.TrialRow(
        task=receipt.slot.task,
        draw=receipt.slot.draw,
        outcome=outcome.kind,
        ending=receipt.ending,
        reward=outcome.reward / ONE if outcome.kind == "scored" else None,
        input=f"[{task.absent}]" if task.absent else task.input or "",
        output=store.text(receipt.output),
        stderr=store.text(receipt.stderr),
        feedback="\n".join(
            filter(None, [*(fault.detail for fault in receipt.faults), store.text(receipt.feedback)])
        ),
        seconds=receipt.elapsed_ms / 1000,
        receipt=receipt_id,
        change=change_diffs(store, receipt),
        value=raw_value(receipt),
        metrics=metrics_of(receipt),
        target=task.target,
    )


def environment_texts(store: Store, receipt: Receipt) -> tuple[str, str]:
    """The final state of a trial's environment, and its log."""
    if not receipt.environment:
        return "", ""
    log = stored_bytes(store, receipt.environment.log).text
    if not receipt.state or (absent := store.absence(receipt.state)):
        return f"[{absent}]" if receipt.state else "", log
    stored = (
        (path, stored_bytes(store, file.blob)) for path, file in store.get(receipt.state, Tree).files.items()
    )
    return state_text((path, one.text.encode() if one.absent else one.data) for path, one in stored), log


def usd_of_receipts(receipts: Iterable[Receipt]) -> float | None:
    """None unless calls were metered, and each had a price."""
    usages = [usage for receipt in receipts for usage in receipt.usages]
    costs = [usage.nano_usd for usage in usages if usage.calls]
    return sum(cost or 0 for cost in costs) / DOLLAR if costs and None not in costs else None


def metrics_of(receipt: Receipt) -> dict[str, float]:
    """With the verifier's own number as `score`, where a range turned that into the reward."""
    texts = ({"score": receipt.metric} if receipt.metric else {}) | (receipt.metrics or {})
    return {name: number for name, text in texts.items() if (number := _number(text)) is not None}


def _number(text: str) -> float | None:
    """Another writer's store may hold any text there."""
    try:
        return float(text) if abs(float(text)) < 1e200 else None
    except ValueError:
        return None
