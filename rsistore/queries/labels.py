"""The labels that people gave to trials, and how often a verifier agrees with them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from rsistore.gates.base import classify
from rsistore.ledger.reader import History
from rsistore.queries.visibility import stored_bytes, visible_receipt
from rsistore.queries.wording import moment
from rsistore.records.base import ONE
from rsistore.records.events import Label, Labelled

PASS_MARK = 0.5  # a verifier passes a trial that has this reward or more


class LabelledTrial(Struct, frozen=True):
    """`reward` and `agrees` are null for a trial that left the verifier nothing to grade."""

    receipt: str
    task: str
    label: Label
    note: str
    reward: float | None
    agrees: bool | None
    signer: str
    time: datetime


class Agreement(Struct, frozen=True):
    """Of `graded` labelled trials, the verifier agrees on `agreed`. `interval` is the rate's, at 95%.

    `false_passes` are trials that it passed and the label fails; `false_fails` are the reverse.
    """

    graded: int
    agreed: int
    false_passes: int
    false_fails: int
    rate: float | None
    interval: tuple[float, float] | None


class AgreementChange(Struct, frozen=True):
    """Two verifiers on the same labelled trials. `finding` rests on a two-sided sign test at 5%."""

    before: Agreement
    after: Agreement
    mended: list[str]  # the receipts on which only the new verifier agrees
    broken: list[str]  # and those on which only the old one does
    finding: Literal["more", "less", "unclear"]


def label_of(history: History, receipt_id: str) -> LabelledTrial | None:
    seq = history.state.labels.get(receipt_id)
    return None if seq is None else _label_at(history, seq)


def labelled_trials(history: History) -> list[LabelledTrial]:
    """Each trial's latest label, newest first."""
    found = (_label_at(history, seq) for seq in sorted(history.state.labels.below(), reverse=True))
    return [one for one in found if one]


def agreement_of(trials: Iterable[LabelledTrial]) -> Agreement:
    return _agreement([(one.label, one.reward) for one in trials if one.reward is not None])


def agreement_change(history: History, rewards: Mapping[str, float]) -> AgreementChange | None:
    """`rewards` are another verifier's, from 0 to 1, by receipt. None if no such trial has a label."""
    from scipy.special import bdtr

    labelled = [one for one in labelled_trials(history) if one.receipt in rewards and one.agrees is not None]
    if not labelled:
        return None
    changed = [one for one in labelled if _agrees(one.label, rewards[one.receipt]) != one.agrees]
    mended, broken = ([one.receipt for one in changed if one.agrees == was] for was in (False, True))
    is_clear = bdtr(min(len(mended), len(broken)), len(changed), 0.5) <= 0.025
    return AgreementChange(
        agreement_of(labelled),
        _agreement([(one.label, rewards[one.receipt]) for one in labelled]),
        mended,
        broken,
        "unclear" if not is_clear else "more" if len(mended) > len(broken) else "less",
    )


def agreement_text(agreement: Agreement) -> str:
    if agreement.rate is None or agreement.interval is None:
        return "no graded trial has a label yet"
    low, high = agreement.interval
    counted = f"the verifier agrees with {agreement.agreed:,} of {agreement.graded:,} labelled"
    return f"{counted}: {agreement.rate:.0%} (95% interval {low:.0%} to {high:.0%})"


def _label_at(history: History, seq: int) -> LabelledTrial | None:
    entry = history.entry(seq)[1]
    event = entry.event
    assert isinstance(event, Labelled)
    if not event.label:
        return None
    receipt = visible_receipt(history, event.receipt)
    outcome = classify(receipt)
    reward = outcome.reward / ONE if outcome.kind == "scored" else None
    return LabelledTrial(
        event.receipt,
        receipt.slot.task,
        event.label,
        stored_bytes(history.store, event.note).text,
        reward,
        None if reward is None else _agrees(event.label, reward),
        entry.signer,
        moment(entry.time_ms),
    )


def _agrees(label: Label, reward: float) -> bool:
    return (reward >= PASS_MARK) == (label == "pass")


def _agreement(graded: Sequence[tuple[Label, float]]) -> Agreement:
    if not graded:
        return Agreement(0, 0, 0, 0, None, None)
    from scipy.special import betaincinv

    missed = Counter(label for label, reward in graded if not _agrees(label, reward))
    wrong = missed.total()
    right = len(graded) - wrong
    # Clopper and Pearson's interval, which holds however few the labels are.
    low = float(betaincinv(right, wrong + 1, 0.025)) if right else 0.0
    high = float(betaincinv(right + 1, wrong, 0.975)) if wrong else 1.0
    return Agreement(len(graded), right, missed["fail"], missed["pass"], right / len(graded), (low, high))
