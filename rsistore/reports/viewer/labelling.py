"""The viewer's one write. While a command runs trials nobody else may write, so a label waits for it."""

from typing import NamedTuple

from rsistore.campaign.label import give_label, note_bytes
from rsistore.errors import Refused, RsisError
from rsistore.experiment.handle import Experiment
from rsistore.records.base import short
from rsistore.records.events import Label
from rsistore.store.locks import is_running_trials


class WaitingLabel(NamedTuple):
    label: Label | None
    note: str


class LabelWriter:
    """`changes` counts the changes to `waiting`, which is by receipt."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.waiting: dict[str, WaitingLabel] = {}
        self.changes = 0

    def give(self, receipt: str, label: Label | None, note: str) -> None:
        note_bytes(note)
        try:
            give_label(self._experiment, receipt, label, note)
            self.waiting.pop(receipt, None)
        except Refused as refusal:
            if refusal.kind != "in_use":
                raise
            self.waiting[receipt] = WaitingLabel(label, note)
        self.changes += 1

    def write_waiting(self) -> None:
        if not self.waiting or is_running_trials(self._experiment.folder):
            return
        for receipt, waiting in list(self.waiting.items()):
            try:
                self.give(receipt, *waiting)
            except (RsisError, OSError) as error:
                self._give_up(receipt, error.message if isinstance(error, RsisError) else str(error))

    def close(self) -> None:
        self.write_waiting()
        for receipt in list(self.waiting):
            self._give_up(receipt, "another command is still running")

    def _give_up(self, receipt: str, cause: str) -> None:
        label, note = self.waiting.pop(receipt)
        self.changes += 1
        again = f"`rsis label {short(receipt)} {label or 'clear'}`" + (
            f", with the note: {note}" if note else ""
        )
        self._experiment.observer.warn(f"a label was not saved, since {cause}; give it again with {again}")
