"""`rsis label`: a person's own judgement of one trial, signed. It informs no verdict."""

from msgspec import Struct

from rsistore import limits
from rsistore.config.keys import CONFIG_FILE
from rsistore.errors import BadInput, Refused
from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import resolve
from rsistore.queries.labels import Agreement, LabelledTrial, agreement_of, label_of, labelled_trials
from rsistore.queries.visibility import visible_receipt
from rsistore.records.base import Kind, short
from rsistore.records.events import Label, Labelled
from rsistore.rules.labels import is_final

_RECEIPT_HINT = "`rsis run`, `rsis show` and `rsis export trials` give each trial's receipt"


class Labels(Struct, frozen=True):
    """`receipt` and `label` are those just given. A label that was cleared is null."""

    agreement: Agreement
    disagreements: list[LabelledTrial]
    receipt: str | None = None
    label: Label | None = None


def labels(history: History, receipt: str | None = None, label: Label | None = None) -> Labels:
    trials = labelled_trials(history)
    return Labels(agreement_of(trials), [one for one in trials if one.agrees is False], receipt, label)


def give_label(experiment: Experiment, rev: str, label: Label | None, note: str = "") -> str:
    """It replaces the trial's earlier label, which stays in the ledger. Returns the receipt's id."""
    data = note_bytes(note)
    if data and (experiment.root / CONFIG_FILE).is_file():
        data = experiment.secrets(experiment.config()).mask(data)
    with experiment.writing() as ledger:
        receipt_id = labellable(ledger, rev)
        before = label_of(ledger, receipt_id)
        if ((before.label, before.note.encode()) if before else (None, b"")) != (label, data):
            ledger.append(Labelled(receipt_id, label, ledger.store.put_bytes(data) if data else None))
        return receipt_id


def note_bytes(note: str) -> bytes:
    data = note.strip().encode(errors="replace")
    if len(data) > limits.NOTE_BYTES:
        message = f"the note is longer than {limits.size_text(limits.NOTE_BYTES)}"
        raise BadInput("too_large", message, "shorten it, or store a file with `rsis attach`")
    return data


def labellable(history: History, rev: str) -> str:
    """The id of the receipt, if it may have a label."""
    try:
        found = resolve(history, rev)
    except BadInput as unknown:
        raise BadInput("revision", unknown.message, _RECEIPT_HINT) from None
    if (kind := history.store.kind_of(found)) != Kind.RECEIPT:
        message = f"{short(found)} is a {kind.label if kind else 'stray'}, not a trial's receipt"
        raise BadInput("revision", message, _RECEIPT_HINT)
    receipt = visible_receipt(history, found)
    if not is_final(history.asked(receipt.question), found, receipt):
        message = f"trial {short(found)} has no result to label: it failed, or was graded or run again"
        raise Refused("no_result", message, "label the receipt that has the task's result")
    return found
